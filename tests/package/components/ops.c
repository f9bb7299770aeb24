#include <stdio.h>
#include <tokendraw/c/ops.h>

int main(void) {
  double values[] = {4, 2, 2, 10};
  int32_t pivot = -1;
  const td_ops_config config = {.size = sizeof config};
  const td_ops_tensor a = {values, TD_OPS_FP64, 2, {2, 2}};
  const td_ops_tensor info = {&pivot, TD_OPS_INT32, 1, {1}};
  td_ops* ops = NULL;
  if (td_ops_create(&config, &ops) != TD_OK) return 1;
  if (td_ops_cholesky(ops, &a, &a, &info, false, NULL) != TD_OK) return 1;
  td_ops_destroy(ops);
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  return pivot;
}
