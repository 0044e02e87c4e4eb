/* Classifies rows of four numbers with examples/mlp.mlir, with neither Python nor LLVM.

     treadle compile examples/mlp.mlir -o mlp.so
     cc -I. examples/deployment/classify.c ./mlp.so -o classify
     ./classify 0.5 -1 2 0.25  1 0 0 3
*/
#include "mlp.h"

#include <stdio.h>
#include <stdlib.h>

enum { FEATURES = 4 };

static void check(int status) {
  if (status == TREADLE_OK) return;
  fprintf(stderr, "%s\n", mlp_error());
  exit(status);
}

int main(int argc, char **argv) {
  int64_t rows = (argc - 1) / FEATURES;
  float *features = malloc(rows * FEATURES * sizeof *features);
  for (int64_t i = 0; i < rows * FEATURES; i++) features[i] = strtof(argv[i + 1], NULL);

  struct mlp_shapes shapes;
  check(mlp_measure(rows, &shapes));
  float *probabilities = malloc(shapes.out_probabilities.count * sizeof *probabilities);
  int64_t *classes = malloc(shapes.out_classes.count * sizeof *classes);
  check(mlp_run(rows, features, probabilities, classes, NULL, 0));

  int64_t columns = shapes.out_probabilities.shape[1];
  for (int64_t row = 0; row < rows; row++) {
    printf("class %d:", (int)classes[row]);
    for (int64_t column = 0; column < columns; column++)
      printf(" %.9g", probabilities[row * columns + column]);
    printf("\n");
  }
  free(features);
  free(probabilities);
  free(classes);
  return 0;
}
