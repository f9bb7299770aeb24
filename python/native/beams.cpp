#include "tokendraw/beams.h"

#include "bindings.h"
#include "call.h"

namespace tokendraw::python {
namespace {

using nb::handle;

void update(handle source, handle target, handle slots, handle parents, handle positions,
            handle error, handle stream) {
  Call call("target", target, stream);
  call.run(updateCacheIndirection,
           CacheIndirectionArgs{.source = call.table("source", source),
                                .target = call.writable("target", target),
                                .slots = call.table("slots", slots),
                                .parents = call.table("parents", parents),
                                .positions = call.table("positions", positions),
                                .error = call.writableOrNone("error", error)});
}

}  // namespace

void bindBeams(nb::module_& module) {
  module.def("update_cache_indirection", update, nb::kw_only(), parameter("source"),
             parameter("target"), parameter("slots"), parameter("parents"), parameter("positions"),
             optional("error"), optional("stream"),
             "Gives each beam its parent's row, with its own index at its position.");
}

}  // namespace tokendraw::python
