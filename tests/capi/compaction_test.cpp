#include <numeric>

#include "c_rig.h"

namespace tokendraw::test {
namespace {

class CCompaction : public OnEachBackend {
 protected:
  int32_t* put(const Ids& ids) { return rig_.put(ids).data<int32_t>(); }
  int32_t* room(size_t count) { return put(Ids(count, -7)); }
  int32_t* counting(size_t count) {
    Ids ids(count);
    std::ranges::iota(ids, 0);
    return put(ids);
  }
  Ids read(const void* words, int64_t count) {
    return toVector<int32_t>({placeOf(GetParam()), DataType::kInt32, {count}, words});
  }
  td_prompts paddedPrompts() {
    return {inC(GetParam()), 4, 3, put({5, 6, 7, 5, 6, 0, 5, 6, 7, 5, 6, 0}), put({3, 2, 3, 3})};
  }
  template <class Args>
  Args copyOf(int32_t batch_size, int32_t compact_size) {
    auto args = sized<Args>();
    args.device = inC(GetParam());
    args.batch_size = batch_size;
    args.compact_size = compact_size;
    args.error = room(1);
    return args;
  }
};

INSTANTIATE_TEST_SUITE_P(, CCompaction, testing::Values(Device::kCpu, Device::kCuda),
                         [](const auto& test) { return test.index == 0 ? "cpu" : "cuda"; });

TEST_P(CCompaction, FindsDuplicates) {
  td_context_dups_args args{sizeof args, paddedPrompts(), room(4), room(4),
                            room(4),     room(1),         room(1), {}};
  EXPECT_OK(td_context_dups_scratch_bytes(4, &args.scratch.bytes));
  args.scratch.data = room(args.scratch.bytes / sizeof(int32_t));
  EXPECT_OK(td_find_context_dups(&args, nullptr));
  EXPECT_EQ(read(args.first_row, 4), (Ids{0, 1, 0, 3}));
  EXPECT_EQ(read(args.batch_to_compact, 4), (Ids{0, 1, 0, 2}));
  EXPECT_EQ(read(args.compact_to_batch, 4), (Ids{0, 1, 3, -7}));
  EXPECT_EQ(read(args.compact_size, 1), Ids{3});
  EXPECT_EQ(read(args.error, 1), Ids{0});

  --args.scratch.bytes;
  EXPECT_INVALID(td_find_context_dups(&args, nullptr), "scratch must have at least");
  args.compact_size = nullptr;
  EXPECT_INVALID(td_find_context_dups(&args, nullptr), "compact_size is null");
  args.prompts.length = -1;
  EXPECT_INVALID(td_find_context_dups(&args, nullptr), "length must not be negative");
  EXPECT_INVALID(td_find_context_dups(nullptr, nullptr), "args is null");
  EXPECT_INVALID(td_context_dups_scratch_bytes(4, nullptr), "bytes is null");
}

TEST_P(CCompaction, FindsSharedBlocks) {
  td_shared_blocks_args args{sizeof args, paddedPrompts(), 2, room(8), nullptr, {}};
  EXPECT_OK(td_shared_blocks_scratch_bytes(4, 2, &args.scratch.bytes));
  args.scratch.data = room(args.scratch.bytes / sizeof(int32_t));
  EXPECT_OK(td_find_shared_blocks(&args, nullptr));
  EXPECT_EQ(read(args.owners, 8), (Ids{0, 0, 0, -1, 0, 0, 0, 3}));
  args.block_size = 0;
  EXPECT_INVALID(td_find_shared_blocks(&args, nullptr), "block_size must be at least 1");
}

TEST_P(CCompaction, CompactsInputs) {
  auto args = copyOf<td_compact_inputs_args>(3, 2);
  args.length = 2;
  args.hidden_size = 3;
  args.hidden_element_size = 2;
  args.mask_element_size = 1;
  args.compact_to_batch = put({2, 0});
  args.input_ids = counting(6);
  args.hidden_states = counting(9);
  args.attention_mask = put({10, 11, 12});
  args.lengths = put({20, 21, 22});
  args.compact_input_ids = room(4);
  args.compact_hidden_states = room(6);
  args.compact_attention_mask = room(2);
  args.compact_lengths = room(2);
  EXPECT_OK(td_compact_inputs(&args, nullptr));
  EXPECT_EQ(read(args.compact_input_ids, 4), (Ids{4, 5, 0, 1}));
  EXPECT_EQ(read(args.compact_hidden_states, 6), (Ids{6, 7, 8, 0, 1, 2}));
  EXPECT_EQ(read(args.compact_attention_mask, 2), (Ids{12, 10}));
  EXPECT_EQ(read(args.compact_lengths, 2), (Ids{22, 20}));
  EXPECT_EQ(read(args.error, 1), Ids{0});

  args.compact_attention_mask = nullptr;
  EXPECT_INVALID(td_compact_inputs(&args, nullptr), "compact_attention_mask is missing");
  args.hidden_element_size = 3;
  EXPECT_INVALID(td_compact_inputs(&args, nullptr), "hidden_element_size must be 1, 2, 4 or 8");
}

TEST_P(CCompaction, UncompactsOutputs) {
  auto args = copyOf<td_uncompact_outputs_args>(3, 2);
  args.row_bytes = 8;
  args.batch_to_compact = put({1, 0, 1});
  args.compact_outputs = counting(4);
  args.outputs = room(6);
  EXPECT_OK(td_uncompact_outputs(&args, nullptr));
  EXPECT_EQ(read(args.outputs, 6), (Ids{2, 3, 0, 1, 2, 3}));
}

TEST_P(CCompaction, UncompactsAWindowOfCaches) {
  auto args = copyOf<td_uncompact_caches_args>(2, 1);
  args.heads = args.length = args.local_batch_size = args.ite = 1;
  args.head_size = 4;
  args.element_size = 8;
  args.max_length = 2;
  args.batch_to_compact = put({1, 0});
  args.compact_k = args.compact_v = counting(8);
  args.k_cache = room(32);
  args.v_cache = room(32);
  EXPECT_OK(td_uncompact_caches(&args, nullptr));
  Ids k{0, 1, 2, 3, -7, -7, -7, -7, 4, 5, 6, 7};
  Ids v{0, 1, 2, 3, 4, 5, 6, 7};
  k.resize(32, -7);
  v.resize(32, -7);
  EXPECT_EQ(read(args.k_cache, 32), k);
  EXPECT_EQ(read(args.v_cache, 32), v);
  args.head_size = 3;
  EXPECT_INVALID(td_uncompact_caches(&args, nullptr), "head_size must be a multiple of 2");
}

}  // namespace
}  // namespace tokendraw::test
