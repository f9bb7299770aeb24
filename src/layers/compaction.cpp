#include "tokendraw/compaction.h"
