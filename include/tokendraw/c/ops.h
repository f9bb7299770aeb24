/* The C99 interface of tokendraw::ops. Calls mean what they do in tokendraw/ops.h. */
#ifndef TOKENDRAW_C_OPS_H
#define TOKENDRAW_C_OPS_H

/* NOLINTBEGIN(readability-identifier-naming, modernize-use-using) */

#include "tokendraw/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/** One thread uses a handle at a time. */
typedef struct td_ops td_ops;

typedef struct td_ops_config {
  size_t size;
  td_device device;
  td_allocator allocator;
  td_stream stream;
  td_log_sink log_sink;
} td_ops_config;

typedef int32_t td_ops_type;
enum { TD_OPS_FP32 = 0, TD_OPS_FP64 = 1, TD_OPS_INT32 = 2, TD_OPS_BOOL = 3 };

enum { TD_OPS_MAX_RANK = 6 };

/** Dense and row-major, in memory that the handle's device can reach. */
typedef struct td_ops_tensor {
  void* data;
  td_ops_type type;
  int32_t rank;
  int64_t shape[TD_OPS_MAX_RANK];
} td_ops_tensor;

/** Which field of an attribute holds its value. */
typedef int32_t td_ops_kind;
enum { TD_OPS_INTEGER = 0, TD_OPS_REAL = 1 };

typedef struct td_ops_attribute {
  const char* name;
  td_ops_kind kind;
  int64_t integer; /**< A flag is 0 or 1, and a seed is read as its 64 bits. */
  double real;
} td_ops_attribute;

typedef struct td_ops_solve_flags {
  bool left;
  bool upper;
  bool transpose;
  bool unit_diagonal;
} td_ops_solve_flags;

td_result td_ops_create(const td_ops_config* config, td_ops** ops);
/** Accepts null. */
void td_ops_destroy(td_ops* ops);

td_result td_ops_register_message(td_ops* ops, int64_t key, const char* message);
/** A false element gives `TD_ERROR_ASSERTION`, with the message in `td_last_error`. */
td_result td_ops_assert_true(td_ops* ops, const td_ops_tensor* condition, const td_ops_tensor* out,
                             int64_t key, bool only_warn, td_stream stream);
td_result td_ops_gaussian(td_ops* ops, const td_ops_tensor* out, double mean, double deviation,
                          uint64_t seed, td_stream stream);
td_result td_ops_uniform(td_ops* ops, const td_ops_tensor* out, double min, double max,
                         uint64_t seed, td_stream stream);
td_result td_ops_cholesky(td_ops* ops, const td_ops_tensor* a, const td_ops_tensor* factor,
                          const td_ops_tensor* info, bool upper, td_stream stream);
td_result td_ops_triangular_solve(td_ops* ops, const td_ops_tensor* a, const td_ops_tensor* b,
                                  const td_ops_tensor* x, td_ops_solve_flags flags,
                                  td_stream stream);
td_result td_ops_call(td_ops* ops, const char* name, const td_ops_tensor* tensors,
                      size_t tensor_count, const td_ops_attribute* attributes,
                      size_t attribute_count, td_stream stream);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-use-using) */

#endif
