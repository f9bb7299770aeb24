#include "support/rig.h"
