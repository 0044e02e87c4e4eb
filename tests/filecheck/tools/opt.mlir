// The spellings of mlir-opt.
// RUN: treadle-opt -graph-cse --legalize=target=aarch64 -mlir-timing - -o - < %s 2>&1 | filecheck %s
// RUN: treadle-opt %s --pass-pipeline='builtin.module(func.func(graph-cse), legalize{target=aarch64})' --time-passes 2>&1 | filecheck %s

// CHECK:      pass ms  verify ms  ops  pass
// CHECK-NEXT: 5 graph-cse
// CHECK-NEXT: legalize
// CHECK-NEXT: total
// CHECK:      graph.exp
// CHECK-NOT:  graph.exp

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = graph.sigmoid %x
  %1 = graph.sigmoid %x
  %2 = graph.add %0, %1
  func.return %2 : tensor<4xf32>
}
