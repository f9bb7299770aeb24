#pragma once

#include "tokendraw/c_api.h"
#include "tokendraw/request.h"

namespace tokendraw::capi {

Request toRequest(const td_request* source);

}  // namespace tokendraw::capi
