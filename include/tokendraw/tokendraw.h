#pragma once

// IWYU pragma: begin_exports
#include "tokendraw/beams.h"
#include "tokendraw/compaction.h"
#include "tokendraw/device.h"
#include "tokendraw/dynamic_decode_layer.h"
#include "tokendraw/error.h"
#include "tokendraw/log.h"
#include "tokendraw/memory.h"
#include "tokendraw/outputs.h"
#include "tokendraw/request.h"
#include "tokendraw/sample.h"
#include "tokendraw/shard.h"
#include "tokendraw/speculation.h"
#include "tokendraw/tensor.h"
#include "tokendraw/tensor_map.h"
// IWYU pragma: end_exports
