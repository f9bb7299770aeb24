/* What every part of the C interface uses. Include <tokendraw/c_api.h>. */
#ifndef TOKENDRAW_C_COMMON_H
#define TOKENDRAW_C_COMMON_H

/* NOLINTBEGIN(readability-identifier-naming, modernize-use-using) */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** How a call went. */
typedef int32_t td_result;
enum {
  TD_OK = 0,
  TD_ERROR_INVALID_ARGUMENT = 1, /**< The call was refused and changed nothing. */
  TD_ERROR_OUT_OF_MEMORY = 2,
  TD_ERROR_CUDA = 3, /**< The CUDA runtime failed, or this build has no CUDA. */
  TD_ERROR_INTERNAL = 4,
  TD_ERROR_COLLECTIVE = 5, /**< Ranks failed to talk. */
  TD_ERROR_ASSERTION = 6   /**< An assertion that the caller asked for failed. */
};

/** A back end. CUDA means the calling thread's current device. */
typedef int32_t td_device;
enum { TD_DEVICE_CPU = 0, TD_DEVICE_CUDA = 1 };

/** A `cudaStream_t`. The CPU back end ignores it and finishes each call before returning. */
typedef struct CUstream_st* td_stream;

/** Why this thread's last failed call failed. Never null; valid until its next failure. */
const char* td_last_error(void);
/** Such as "0.1.0". */
const char* td_version(void);
/** Whether this build has CUDA and the machine a GPU that it supports. */
bool td_cuda_available(void);
/** Waits for the work enqueued on `stream`. */
td_result td_synchronize(td_device device, td_stream stream);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-use-using) */

#endif
