// The compaction calls of the C interface, against naive loops.
#include <numeric>
#include <span>

#include "c_calls.h"

namespace fuzz {
namespace {

bool allBelow(const Ids& values, int32_t end) {
  return std::ranges::all_of(values, [&](int32_t value) { return value >= 0 && value < end; });
}

Ids numbered(int32_t count) {
  Ids values(count);
  std::ranges::iota(values, 1);
  return values;
}

void searches(Choices& choices) {
  const int32_t rows = choices.between(1, 12);
  const int32_t length = choices.between(1, 9);
  const Ids ids = choices.ids(rows * length, 0, choices.between(0, 1));
  const Ids lengths = choices.ids(rows, 0, length);
  const td_prompts prompts{TD_DEVICE_CPU, rows, length, ids.data(), lengths.data()};
  const auto first_alike = [&](int32_t row, int32_t most) {
    const auto start = [&](int32_t i) {
      return std::span(&ids[i * length], std::min(lengths[i], most));
    };
    int32_t first = 0;
    while (!std::ranges::equal(start(first), start(row))) ++first;
    return first;
  };

  Ids first_row(rows);
  Ids to_compact(rows);
  Ids to_batch(rows);
  int32_t size = 0;
  const td_context_dups_args dups{sizeof dups,       prompts,         first_row.data(),
                                  to_compact.data(), to_batch.data(), &size};
  const bool valid = allBelow(lengths, length + 1);
  check(accepted(td_find_context_dups(&dups, nullptr)) == valid);
  for (int32_t row = 0; valid && row < rows; ++row) {
    check(first_row[row] == first_alike(row, length));
    check(to_compact[row] < size && to_batch[to_compact[row]] == first_row[row]);
  }

  const int32_t block = choices.near(1, 10);
  const int32_t blocks = block > 0 ? (length - 1) / block + 1 : 1;
  Ids owners(rows * blocks);
  const td_shared_blocks_args shared{sizeof shared, prompts, block, owners.data()};
  const bool found = accepted(td_find_shared_blocks(&shared, nullptr));
  check(found == (valid && block > 0));
  for (int32_t i = 0; found && i < rows * blocks; ++i) {
    const int32_t begin = i % blocks * block;
    check(owners[i] == (begin < lengths[i / blocks] ? first_alike(i / blocks, begin + block) : -1));
  }
}

void rowCopies(Choices& choices) {
  const int32_t sources = choices.between(1, 6);
  const int32_t rows = choices.between(1, 6);
  const int32_t length = choices.between(1, 9);
  const Ids index = choices.ids(rows, 0, sources - 1);
  const Ids from = numbered(sources * length);
  Ids gathered(rows * length);
  Ids scattered(rows * length);
  const td_compact_inputs_args gather{.size = sizeof gather,
                                      .batch_size = sources,
                                      .compact_size = rows,
                                      .length = length,
                                      .compact_to_batch = index.data(),
                                      .input_ids = from.data(),
                                      .compact_input_ids = gathered.data()};
  const td_uncompact_outputs_args scatter{.size = sizeof scatter,
                                          .batch_size = rows,
                                          .compact_size = sources,
                                          .row_bytes = 4 * length,
                                          .batch_to_compact = index.data(),
                                          .compact_outputs = from.data(),
                                          .outputs = scattered.data()};
  const bool valid = allBelow(index, sources);
  check(accepted(td_compact_inputs(&gather, nullptr)) == valid);
  check(accepted(td_uncompact_outputs(&scatter, nullptr)) == valid);
  check(gathered == scattered);
  for (int32_t i = 0; i < rows * length; ++i)
    check(gathered[i] == (valid ? from[index[i / length] * length + i % length] : 0));
}

void caches(Choices& choices) {
  constexpr int32_t kHeadSize = 4;  // So that K and V have one layout.
  const int32_t rows = choices.between(1, 6);
  const int32_t sources = choices.between(1, rows);
  const int32_t heads = choices.between(1, 3);
  const int32_t length = choices.between(1, 4);
  const int32_t room = choices.between(1, 6);
  const Ids index = choices.ids(rows, 0, rows - 1);
  const Ids from = numbered(sources * heads * length * kHeadSize);
  Ids k(rows * heads * room * kHeadSize);
  Ids v(k.size());
  const td_uncompact_caches_args args{sizeof args,
                                      TD_DEVICE_CPU,
                                      rows,
                                      sources,
                                      heads,
                                      kHeadSize,
                                      length,
                                      room,
                                      sizeof(int32_t),
                                      choices.near(0, 3),
                                      choices.near(0, 2),
                                      index.data(),
                                      from.data(),
                                      from.data(),
                                      k.data(),
                                      v.data()};
  const bool copied = accepted(td_uncompact_caches(&args, nullptr));
  check(k == v);
  for (int32_t i = 0; i < std::ssize(v); ++i) {
    const int32_t at = i % (room * kHeadSize);
    const int32_t head = i / (room * kHeadSize);
    const int64_t source = index[head / heads] - int64_t{args.local_batch_size} * args.ite;
    const bool written = copied && at < length * kHeadSize && source >= 0 && source < sources;
    check(v[i] == (written ? from[(source * heads + head % heads) * length * kHeadSize + at] : 0));
  }
}

}  // namespace

void run(std::string_view bytes) {
  Choices choices(bytes);
  choices.pick({searches, rowCopies, caches})(choices);
}

}  // namespace fuzz
