#include "layers/batch_decoder.h"

#include <algorithm>
#include <utility>

namespace tokendraw {
namespace {

using kernels::BatchRecord;
using kernels::TokenMarks;

int32_t checkedVocabSize(int32_t vocab_size, int32_t padded) {
  requireVocabSize(vocab_size);
  require(padded >= vocab_size, "vocab_size_padded must be at least ", vocab_size, ", got ",
          padded);
  return vocab_size;
}

}  // namespace

BatchDecoder::BatchDecoder(int32_t vocab_size, int32_t vocab_size_padded, int32_t end_id,
                           Stream stream, Allocator& allocator, LogSink log_sink, Layers layers)
    : vocab_size_(checkedVocabSize(vocab_size, vocab_size_padded)),
      vocab_size_padded_(vocab_size_padded),
      default_end_id_(end_id),
      stream_(stream),
      allocator_(allocator),
      layers_(std::move(layers)),
      logger_(std::move(log_sink)),
      backend_(allocator.place() == Place::kDevice ? Device::kCuda : Device::kCpu, vocab_size, 0,
               allocator),
      host_allocator_(hostPlaceOf(backend_.device())),
      staging_(backend_.device(), host_allocator_, 0) {}

void BatchDecoder::setup(int32_t batch_size, int32_t beam_width, const TensorMap& args) {
  requireWithin("beam_width", beam_width, 1, kMaxBeamWidth);
  requireWithin("batch_size", batch_size, 1, kMaxRows / beam_width);
  logUnknownKeys(args);

  Batch batch;
  SetupArgs values(args, batch_size, beam_width, vocab_size_, stream_);
  std::vector<BatchRecord> records(batch_size);
  for (int32_t row = 0; row < batch_size; ++row) {
    BatchRecord& record = records[row];
    for (const auto& layer : layers_) layer->setup(values, row, record);
    batch.penalties |= record.penalties.any();
    batch.min_length |= record.min_length > 0;
    batch.decay |= record.decay.any();
  }
  batch.size = batch_size;
  batch.width = beam_width;
  batch.next_steps.assign(static_cast<size_t>(batch_size) * beam_width, kNoStep);
  batch.records = Buffer(allocator_, DataType::kUint8, {batch_size, sizeof(BatchRecord)}, stream_);
  batch.end_ids = Buffer(allocator_, DataType::kInt32, {batch_size}, stream_);
  batch.merged_masks =
      Buffer(allocator_, DataType::kUint32, {batch_size, kernels::maskWords(vocab_size_)}, stream_);
  staging_.upload(batch.records.tensor().raw(), std::as_bytes(std::span(records)), stream_);
  batch_ = std::move(batch);
}

void BatchDecoder::forward(const TensorMap& outputs, const TensorMap& inputs) {
  require(batch_.size > 0, "forward needs a call of setup first");
  logUnknownKeys(inputs);
  logUnknownKeys(outputs);
  ForwardArgs args = readForwardArgs(outputs, inputs, shape());
  kernels::BatchJob& job = args.job;
  if (job.finished != nullptr || batch_.min_length || batch_.width > 1)
    job.end_ids = endIds(inputs);
  job.merged_masks = batch_.merged_masks.data<uint32_t>();
  job.window.records = static_cast<BatchRecord*>(batch_.records.tensor().raw());
  if (batch_.width > 1) {
    forwardBeams(args);
  } else {
    forwardSequences(job);
  }
  std::fill_n(batch_.next_steps.begin() + job.window.first_row, job.logits.rows,
              job.window.step + 1);

  if (args.should_stop == nullptr) return;
  const auto finished = toVector<uint8_t>(
      {placeOf(backend_.device()), {job.window.batch_size}, job.finished}, stream_);
  *args.should_stop = !finished.empty() && !std::ranges::contains(finished, 0) ? 1 : 0;
}

void BatchDecoder::forwardSequences(kernels::BatchJob& job) {
  if (batch_.penalties) reserveMarks(job.max_length);
  job.window.first_marks = {batch_.mark_codes.data<uint32_t>(),
                            static_cast<TokenMarks::Entry*>(batch_.mark_entries.tensor().raw()),
                            batch_.mark_capacity};
  if ((batch_.penalties || batch_.decay) && !readyFor(job.window, job.logits.rows))
    backend_.run(kernels::RebuildTask{job.window}, job.logits.rows, stream_);
  backend_.draw(job, stream_);
}

BatchShape BatchDecoder::shape() const {
  return {backend_.device(), batch_.size, batch_.width, vocab_size_, vocab_size_padded_};
}

void BatchDecoder::logUnknownKeys(const TensorMap& map) {
  for (const auto& [key, tensor] : map) {
    if (isKnownKey(key) || unknown_keys_.contains(key)) continue;
    unknown_keys_.insert(key);
    logger_.log(LogLevel::kWarning, "skipping the unknown key " + key);
  }
}

const int32_t* BatchDecoder::endIds(const TensorMap& inputs) {
  const Argument given("end_id", inputs.find("end_id"));
  const int32_t* ids = given.withElements(batch_.size).pointer<int32_t>();
  if (given && given.tensor().place() == Place::kDevice) {
    return given.reachableBy(backend_.device()).pointer<int32_t>();
  }
  // Ids on the host are uploaded only when they change.
  const auto id_of = [&](int32_t row) { return given ? ids[row] : default_end_id_; };
  std::vector<int32_t>& uploaded = batch_.uploaded_end_ids;
  bool changed = uploaded.empty();
  for (int32_t row = 0; row < batch_.size && !changed; ++row) changed = uploaded[row] != id_of(row);
  if (changed) {
    std::vector<int32_t> fresh(batch_.size);
    for (int32_t row = 0; row < batch_.size; ++row) fresh[row] = id_of(row);
    requireIds("end_id", fresh, vocab_size_);
    staging_.upload(batch_.end_ids.tensor().raw(), std::as_bytes(std::span(fresh)), stream_);
    uploaded = std::move(fresh);
  }
  return batch_.end_ids.data<int32_t>();
}

void BatchDecoder::reserveMarks(int32_t max_length) {
  const uint32_t capacity = TokenMarks::capacityFor(0, max_length);
  if (capacity <= batch_.mark_capacity) return;
  Buffer codes(allocator_, DataType::kUint32, {batch_.size, TokenMarks::codeWords(vocab_size_)},
               stream_);
  batch_.mark_entries = Buffer(allocator_, DataType::kUint8,
                               {batch_.size, capacity, sizeof(TokenMarks::Entry)}, stream_);
  batch_.mark_codes = std::move(codes);
  batch_.mark_capacity = capacity;
  std::ranges::fill(batch_.next_steps, kNoStep);
}

bool BatchDecoder::readyFor(const kernels::BatchWindow& window, int32_t rows) const {
  return std::ranges::count(std::span(batch_.next_steps).subspan(window.first_row, rows),
                            window.step) == rows;
}

}  // namespace tokendraw
