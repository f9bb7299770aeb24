#include "bindings.h"
#include "call.h"
#include "tokendraw/speculation.h"

namespace tokendraw::python {
namespace {

using nb::handle;

void accept(handle draft_tokens, handle target_tokens, handle context_lengths, handle num_drafts,
            handle finished_steps, handle sequence_lengths, handle finished, handle finished_sum,
            handle bad_rows, handle stream) {
  Call call("sequence_lengths", sequence_lengths, stream);
  const AcceptTokensArgs args{
      .draft_tokens = call.table("draft_tokens", draft_tokens),
      .target_tokens = call.table("target_tokens", target_tokens),
      .context_lengths = call.table("context_lengths", context_lengths),
      .num_drafts = call.table("num_drafts", num_drafts),
      .finished_steps = call.inPlace("finished_steps", finished_steps, Call::Elements::kFlags),
      .sequence_lengths = call.writable("sequence_lengths", sequence_lengths),
      .finished = call.writable("finished", finished, Call::Elements::kFlags),
      .finished_sum = call.writable("finished_sum", finished_sum),
      .bad_rows = call.writableOrNone("bad_rows", bad_rows)};
  call.run(acceptTokens, args);
}

}  // namespace

void bindAcceptTokens(nb::module_& module) {
  module.def("accept_tokens", accept, nb::kw_only(), parameter("draft_tokens"),
             parameter("target_tokens"), parameter("context_lengths"), parameter("num_drafts"),
             parameter("finished_steps"), parameter("sequence_lengths"), parameter("finished"),
             parameter("finished_sum"), parameter("bad_rows") = nb::none(),
             parameter("stream") = nb::none(),
             "Cuts each sequence after the first target token that differs from its draft.");
}

}  // namespace tokendraw::python
