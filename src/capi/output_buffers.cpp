#include "capi/edge.h"
#include "capi/views.h"

using namespace tokendraw;
using namespace tokendraw::capi;

struct td_output_buffers {
  td_output_buffers(const td_output_buffers_config& given, Device device)
      : memory(device, given.allocator, given.host_allocator),
        owner(device, given.rows, given.top_logprobs, given.stream, memory.own.get(),
              memory.host.get()) {}

  Allocators memory;
  OutputBuffers owner;
};

td_result td_output_buffers_create(const td_output_buffers_config* config,
                                   td_output_buffers** buffers) {
  return guarded([&] {
    required("buffers", buffers) = nullptr;
    const td_output_buffers_config given = readSized("config", config);
    *buffers = new td_output_buffers(given, toDevice("config", given.device));
  });
}

void td_output_buffers_destroy(td_output_buffers* buffers) { delete buffers; }

td_result td_output_buffers_outputs(const td_output_buffers* buffers, td_outputs* outputs) {
  return guarded([&] {
    const size_t size = required("outputs", outputs).size;
    writeSized("outputs", outputs, size, fromOutputs(required("buffers", buffers).owner.outputs()));
  });
}

td_result td_output_buffers_fetch(td_output_buffers* buffers, td_stream stream) {
  return guarded([&] { required("buffers", buffers).owner.fetch(stream); });
}

td_result td_output_buffers_take(td_output_buffers* buffers, td_outputs* outputs) {
  return guarded([&] {
    const size_t size = required("outputs", outputs).size;
    // Before the take, so that a refusal loses no fetch.
    requireSize<td_outputs>("outputs", size);
    writeSized("outputs", outputs, size, fromOutputs(required("buffers", buffers).owner.take()));
  });
}
