/* The C99 interface of tokendraw. One request, decoded on the CPU:
 *
 *   td_decoder_config config;
 *   td_decoder_config_init(&config, sizeof config);
 *   config.vocab_size = vocab_size;
 *   td_decoder* decoder;
 *   if (td_decoder_create(&config, &decoder) != TD_OK) fail(td_last_error());
 *
 *   td_request request;
 *   td_request_init(&request, sizeof request);
 *   request.prompt = (td_ids){prompt, prompt_length};
 *   request.top_p = 0.9f;
 *   request.max_new_tokens = 64;
 *   int32_t slot;
 *   if (td_decoder_add(decoder, &request, NULL, &slot) != TD_OK) fail(td_last_error());
 *
 *   int32_t token;
 *   td_status status = TD_STATUS_RUNNING;
 *   td_step_inputs inputs = {.size = sizeof inputs, .slots = &slot};
 *   td_outputs outputs = {.size = sizeof outputs, .rows = 1, .tokens = &token, .status = &status};
 *   while (status == TD_STATUS_RUNNING) {
 *     inputs.logits = (td_logits){run_model(), TD_TYPE_FP32, TD_DEVICE_CPU, 1, vocab_size};
 *     if (td_decoder_step(decoder, &inputs, &outputs, NULL) != TD_OK) fail(td_last_error());
 *     feed_model(token);
 *   }
 *   td_decoder_destroy(decoder);
 *
 * A struct that begins with `size` may grow at its end in a later version. Fill it through its
 * `_init` function, which sets the defaults; where there is none, the defaults are zero. Fields
 * mean what they do in the C++ headers. A call keeps no pointer to a struct that it was given.
 */
#ifndef TOKENDRAW_C_API_H
#define TOKENDRAW_C_API_H

/* NOLINTBEGIN(readability-identifier-naming, modernize-use-using) */

#include "tokendraw/c/common.h"
#include "tokendraw/c/compaction.h"

#ifdef __cplusplus
extern "C" {
#endif

/** What became of a row. */
typedef int32_t td_status;
enum {
  TD_STATUS_RUNNING = 0,
  TD_STATUS_END_ID = 1,
  TD_STATUS_STOP_WORD = 2,
  TD_STATUS_LENGTH = 3,
  TD_STATUS_NO_CANDIDATE = 4,
  TD_STATUS_INVALID_LOGITS = 5,
  TD_STATUS_BAD_INPUT = 6,
  TD_STATUS_IDLE = 7
};

typedef int32_t td_type;
enum { TD_TYPE_FP32 = 0, TD_TYPE_FP16 = 1, TD_TYPE_BF16 = 2 };

typedef int32_t td_log_level;
enum { TD_LOG_DEBUG = 0, TD_LOG_INFO = 1, TD_LOG_WARNING = 2, TD_LOG_ERROR = 3 };

/** The entry of `td_step_inputs.slots` for a padding row. */
enum { TD_PADDING_ROW = -1 };

/** One thread uses a handle at a time. */
typedef struct td_decoder td_decoder;
typedef struct td_output_buffers td_output_buffers;

/** Such as "END_ID", or null for a value that is no status. */
const char* td_status_name(td_status status);

/** Rows of logits. The other arrays of a call must be in memory that `device` can reach too. */
typedef struct td_logits {
  const void* data;
  td_type type;
  td_device device;
  int32_t rows;
  int64_t pitch; /**< Elements from one row to the next; at least the vocabulary's size. */
} td_logits;

/** Where a call writes. Only `tokens` is required, and what is null is not computed. */
typedef struct td_outputs {
  size_t size;
  int32_t rows;      /**< The room in each array; at least the rows of the call. */
  int32_t top_width; /**< The columns of `top_ids` and `top_logprobs`. */
  int32_t* tokens;
  td_status* status;
  int32_t* stop_words;
  float* logprobs;
  float* cum_logprobs;
  int32_t* ranks;
  float* sampled_logprobs;
  int32_t* kept_sizes;
  int32_t* top_ids;
  float* top_logprobs;
  int32_t* parents;
} td_outputs;

/* The stateless calls. */

typedef struct td_sample_params {
  size_t size;
  int32_t vocab_size; /**< 0 stands for the pitch. */
  int32_t threads;
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  bool has_seed; /**< Without `seed` or `seeds`, each row gets a fresh one. */
  uint64_t seed;
  int64_t position; /**< A seed needs it. -1, the default, is none. */
  /* Null, or one value per row that replaces the one above. */
  const float* temperatures;
  const int32_t* top_ks;
  const float* top_ps;
  const float* min_ps;
  const uint64_t* seeds;
  const int64_t* positions;
} td_sample_params;

td_result td_sample_params_init(td_sample_params* params, size_t size);

/** Draws one token per row. */
td_result td_sample(const td_logits* logits, const td_sample_params* params,
                    const td_outputs* outputs, td_stream stream);
/** Reports for `tokens`, one per row, what `td_sample` would had it drawn them. */
td_result td_score(const td_logits* logits, const int32_t* tokens, const td_sample_params* params,
                   const td_outputs* outputs, td_stream stream);

/* The decoder. */

/** The caller's memory. With both functions null, the built-in allocator serves. */
typedef struct td_allocator {
  /** Returns a block aligned to 16 bytes, or null when there is no memory. */
  void* (*allocate)(void* user, size_t bytes, td_stream stream);
  void (*free)(void* user, void* block, size_t bytes, td_stream stream);
  void* user;
} td_allocator;

/** With `write` null, warnings and errors go to standard error. */
typedef struct td_log_sink {
  void (*write)(void* user, td_log_level level, const char* message);
  void* user;
} td_log_sink;

/* Lists in host memory. `data` may be null if `count` is 0. */
typedef struct td_ids {
  const int32_t* data;
  size_t count;
} td_ids;

typedef struct td_words {
  const td_ids* data;
  size_t count;
} td_words;

typedef struct td_floats {
  const float* data;
  size_t count;
} td_floats;

typedef struct td_bias {
  int32_t id;
  float value;
} td_bias;

typedef struct td_biases {
  const td_bias* data;
  size_t count;
} td_biases;

typedef struct td_decoder_config {
  size_t size;
  td_device device;
  int32_t vocab_size;
  int32_t max_slots;
  int32_t max_length;
  int32_t max_top_logprobs;
  int32_t max_end_ids;
  int32_t max_word_tokens;
  int32_t max_biases;
  int32_t threads;
  td_floats bias;              /**< Empty, or one value per token. */
  td_allocator allocator;      /**< Of the back end's memory. */
  td_allocator host_allocator; /**< Of pinned memory, for CUDA. */
  td_stream stream;            /**< Orders allocation and release. It must outlive the decoder. */
  td_log_sink log_sink;
  int32_t max_drafts;
  int32_t padding; /**< Ignored. A struct that ends with `max_drafts` has this in its size. */
  int32_t max_beam_width; /**< With 1, slots keep no room for beams. */
} td_decoder_config;

typedef int32_t td_early_stopping;
enum { TD_EARLY_STOPPING_FALSE = 0, TD_EARLY_STOPPING_TRUE = 1, TD_EARLY_STOPPING_NEVER = 2 };

typedef struct td_request {
  size_t size;
  td_ids prompt;
  td_ids output;
  bool has_seed; /**< Without it, the request gets a fresh seed. */
  uint64_t seed;
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  int32_t no_repeat_ngram_size;
  td_biases logit_bias;
  td_words bad_words;
  td_words stop_words;
  td_ids end_ids;
  int32_t min_new_tokens;
  int32_t max_new_tokens;
  bool logprobs;
  int32_t top_logprobs;
  int32_t beam_width;
  float length_penalty;
  td_early_stopping early_stopping;
  float diversity_rate;
} td_request;

typedef struct td_step_inputs {
  size_t size;
  td_logits logits;
  const int32_t* slots; /**< One per row. A beam search fills `beam_width` consecutive rows. */
  /** Null, or [mask_count, mask_pitch] words: bit t % 32 of word t / 32 allows token t. */
  const uint32_t* mask;
  int32_t mask_count;
  int32_t mask_pitch;
  const int32_t* mask_rows; /**< Each row's mask, or -1 for none. If null, row i has mask i. */
} td_step_inputs;

typedef struct td_slot_state {
  size_t size;
  size_t token_count;
  td_status status;
  int32_t stop_word;
  double cum_logprob;
} td_slot_state;

td_result td_decoder_config_init(td_decoder_config* config, size_t size);
td_result td_request_init(td_request* request, size_t size);

/** Sets `*decoder` to null if it fails. */
td_result td_decoder_create(const td_decoder_config* config, td_decoder** decoder);
/** Waits for the device. Takes null. */
void td_decoder_destroy(td_decoder* decoder);

td_result td_decoder_add(td_decoder* decoder, const td_request* request, td_stream stream,
                         int32_t* slot);
td_result td_decoder_release(td_decoder* decoder, int32_t slot, td_stream stream);
/** Copies a request into a new slot. With `seed` null, the copy gets a fresh one. */
td_result td_decoder_fork(td_decoder* decoder, int32_t slot, const uint64_t* seed, td_stream stream,
                          int32_t* child);
td_result td_decoder_roll_back(td_decoder* decoder, int32_t slot, int32_t count, td_stream stream);
td_result td_decoder_append(td_decoder* decoder, int32_t slot, td_ids tokens, td_stream stream);
/** Draws and commits one token per row. It never waits, and can be captured in a CUDA graph. */
td_result td_decoder_step(td_decoder* decoder, const td_step_inputs* inputs,
                          const td_outputs* outputs, td_stream stream);
/** Waits for `stream`. Set `state->size` first. Unless `tokens` is null, copies the output there,
 * and is refused if that has more than `capacity` ids. */
td_result td_decoder_state(const td_decoder* decoder, int32_t slot, td_stream stream,
                           td_slot_state* state, int32_t* tokens, size_t capacity);
td_result td_decoder_seed(const td_decoder* decoder, int32_t slot, uint64_t* seed);
td_result td_decoder_free_slots(const td_decoder* decoder, int32_t* count);

/* Beam search. */

/** Room in host memory for a search's best sequences. Each array may be null. */
typedef struct td_hypotheses {
  size_t size;
  int32_t rows;    /**< The room in each array; `beam_width` is enough. */
  int32_t columns; /**< Of `tokens` and `logprobs`; `max_new_tokens` is enough. */
  int32_t count;   /**< Out: how many rows are written. */
  int32_t longest; /**< Out: the largest length. */
  int32_t* lengths;
  int32_t* tokens; /**< [rows, columns], written as far as each length. */
  float* logprobs; /**< The same. */
  float* cum_logprobs;
  float* scores;
  td_status* status;
  int32_t* stop_words;
} td_hypotheses;

/** Waits for `stream`, and writes the best first. It is refused if an array has too little room. */
td_result td_decoder_hypotheses(const td_decoder* decoder, int32_t slot, td_stream stream,
                                td_hypotheses* hypotheses);

typedef struct td_cache_indirection_args {
  size_t size;
  td_device device;
  int32_t rows;
  int32_t max_length;
  const int32_t* source;    /**< [rows, max_length], as it was before the step. */
  int32_t* target;          /**< [rows, max_length], out. */
  const int32_t* slots;     /**< [rows], as the step had them. */
  const int32_t* parents;   /**< [rows], from the step. */
  const int32_t* positions; /**< [rows]: the position of each row's new token. */
  int32_t* error;           /**< Null, or [1], out. */
} td_cache_indirection_args;

/** Gives each beam its parent's row, with its own index at its position. */
td_result td_update_cache_indirection(const td_cache_indirection_args* args, td_stream stream);

/* Speculative decoding. A call has n requests, each with room for K = `draft_width` drafts. Masks
 * are as in `td_step_inputs`. The decoder's three calls never wait, and can be captured. */

/** How a drafter's logits are sampled. A value that is not set is the request's own. */
typedef struct td_draft_sampling {
  bool has_temperature;
  bool has_top_k;
  bool has_top_p;
  bool has_min_p;
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
} td_draft_sampling;

typedef struct td_draft_inputs {
  size_t size;
  td_logits logits;     /**< n rows, from the draft model. */
  const int32_t* slots; /**< [n] */
  int32_t* drafts;      /**< [n, K]. Column `index` is written; those before it are read. */
  int32_t draft_width;
  int32_t index;
  const uint32_t* mask;
  int32_t mask_count;
  int32_t mask_pitch;
  const int32_t* mask_rows;
  td_draft_sampling sampling;
  bool for_rejection;
} td_draft_inputs;

typedef struct td_lookup_inputs {
  size_t size;
  int32_t requests;
  int32_t draft_width;
  const int32_t* slots;  /**< [n] */
  int32_t* drafts;       /**< [n, K]. Written, and padded with -1. */
  int32_t* draft_counts; /**< Null, or [n]. Written. */
  int32_t min_ngram;
  int32_t max_ngram;
} td_lookup_inputs;

typedef struct td_verify_inputs {
  size_t size;
  int32_t requests;
  int32_t draft_width;
  td_logits logits;             /**< n * (K + 1) rows. */
  const int32_t* slots;         /**< [n] */
  const int32_t* drafts;        /**< [n, K] */
  const int32_t* draft_counts;  /**< Null, or [n]. */
  const int32_t* draft_parents; /**< Null for chains, or [n, K] for trees. */
  const uint32_t* mask;
  int32_t mask_count;
  int32_t mask_pitch;
  const int32_t* mask_rows; /**< Null, or one per row of `logits`. */
  td_logits draft_logits;   /**< All zero for token match, or n * K rows for rejection sampling. */
  td_draft_sampling draft_sampling;
} td_verify_inputs;

typedef struct td_verify_outputs {
  size_t size;
  const td_outputs* positions; /**< Row i * (K + 1) + j reports request i's j-th token. */
  int32_t* counts;             /**< [n]: how many tokens were committed. */
  td_status* status;           /**< Null, or [n]. */
  int32_t* path;               /**< Null, or [n, K + 1]: each token's row, padded with -1. */
} td_verify_outputs;

td_result td_lookup_inputs_init(td_lookup_inputs* inputs, size_t size);

/** Draws one draft per request from a draft model's logits, and commits nothing. */
td_result td_decoder_draft(td_decoder* decoder, const td_draft_inputs* inputs, td_stream stream);
/** Drafts what followed an earlier occurrence of each history's ending, and commits nothing. */
td_result td_decoder_look_up_drafts(td_decoder* decoder, const td_lookup_inputs* inputs,
                                    td_stream stream);
/** Commits the drafts that the target accepts, and one token more. */
td_result td_decoder_verify(td_decoder* decoder, const td_verify_inputs* inputs,
                            const td_verify_outputs* outputs, td_stream stream);

/** For a host that has sampled the target itself. N is `batch_size` and W `beam_width`. */
typedef struct td_accept_tokens_args {
  size_t size;
  td_device device;
  int32_t batch_size;
  int32_t beam_width;
  int32_t max_drafts;
  int32_t max_length;
  const int32_t* draft_tokens;    /**< [N, W, max_drafts] */
  const int32_t* target_tokens;   /**< [N, W, max_length] */
  const int32_t* context_lengths; /**< [N, W] */
  const int32_t* num_drafts;      /**< [N] */
  const uint8_t* finished_steps;  /**< [max_drafts + 1, N, W] */
  int32_t* sequence_lengths;      /**< [N, W], in and out. */
  uint8_t* finished;              /**< [N, W], out. */
  int32_t* finished_sum;          /**< [1], out. */
  int32_t* bad_rows;              /**< Null, or [1], out. */
} td_accept_tokens_args;

/** Cuts each sequence after the first target token that differs from its draft. */
td_result td_accept_tokens(const td_accept_tokens_args* args, td_stream stream);

/* A full set of outputs, and copies of it on the host that do not stall the GPU. */

typedef struct td_output_buffers_config {
  size_t size;
  td_device device;
  int32_t rows;
  int32_t top_logprobs;
  td_allocator allocator;
  td_allocator host_allocator;
  td_stream stream;
} td_output_buffers_config;

/** Sets `*buffers` to null if it fails. */
td_result td_output_buffers_create(const td_output_buffers_config* config,
                                   td_output_buffers** buffers);
/** Takes null. */
void td_output_buffers_destroy(td_output_buffers* buffers);
/** The arrays to pass to a step, whose addresses never change. Set `outputs->size` first. */
td_result td_output_buffers_outputs(const td_output_buffers* buffers, td_outputs* outputs);
/** Enqueues a copy of all outputs to the host and returns at once. Two may be waiting. */
td_result td_output_buffers_fetch(td_output_buffers* buffers, td_stream stream);
/** Waits for the oldest fetch alone, and gives host arrays that are valid until the next take.
 * Set `outputs->size` first. */
td_result td_output_buffers_take(td_output_buffers* buffers, td_outputs* outputs);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-use-using) */

#endif
