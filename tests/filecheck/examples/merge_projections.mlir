// RUN: treadle-opt %s --pass-dir %S/../../../examples/passes/merge_projections.py --report-matches 2>&1 | filecheck %s
// RUN: treadle-opt %s --pass-dir %S/../../../examples/passes --entry main --verify-each -p 'O1{to=graph}' | filecheck %s --check-prefix O1

// CHECK: merge_projections: 1 match

// The first result is used before the last weights are defined, so the ops must be reordered.
// CHECK-LABEL: @main
// CHECK: %[[W:.*]] = graph.concat %wq, %wk, %wv axis = 1
// CHECK-NEXT: %[[P:.*]] = graph.matmul %x, %[[W]] : tensor<?x6xf32, #treadle.dims<rows>>
// CHECK-NEXT: %q = graph.slice %[[P]] starts = [0, 0] steps = [1, 1] shape = [rows, 2]
// CHECK-NEXT: graph.exp %q
// CHECK-NEXT: %k = graph.slice %[[P]] starts = [0, 2] steps = [1, 1] shape = [rows, 1]
// CHECK-NEXT: %v = graph.slice %[[P]] starts = [0, 3] steps = [1, 1] shape = [rows, 3]
// CHECK-NOT: graph.matmul
// O1: %[[W:.*]] = graph.constant {{.*}} : tensor<2x6xf32>
// O1-NEXT: graph.matmul %x, %[[W]]
// O1-NOT: graph.matmul
func.func @main(%x: tensor<?x2xf32, #treadle.dims<rows>>) -> (tensor<?x2xf32, #treadle.dims<rows>>, tensor<?x1xf32, #treadle.dims<rows>>, tensor<?x3xf32, #treadle.dims<rows>>) {
  %wq = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %q = graph.matmul %x, %wq
  %e = graph.exp %q
  %wk = graph.constant dense<[[5.0], [6.0]]> : tensor<2x1xf32>
  %k = graph.matmul %x, %wk
  %wv = graph.constant dense<[[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]]> : tensor<2x3xf32>
  %v = graph.matmul %x, %wv
  func.return %e, %k, %v : tensor<?x2xf32, #treadle.dims<rows>>, tensor<?x1xf32, #treadle.dims<rows>>, tensor<?x3xf32, #treadle.dims<rows>>
}

// The condition asks for constant weights.
// CHECK-LABEL: @weights_vary
// CHECK-NOT: graph.concat
// CHECK: func.return
func.func @weights_vary(%x: tensor<4x2xf32>, %a: tensor<2x2xf32>, %b: tensor<2x2xf32>, %c: tensor<2x2xf32>) -> (tensor<4x2xf32>, tensor<4x2xf32>, tensor<4x2xf32>) {
  %q = graph.matmul %x, %a
  %k = graph.matmul %x, %b
  %v = graph.matmul %x, %c
  func.return %q, %k, %v : tensor<4x2xf32>, tensor<4x2xf32>, tensor<4x2xf32>
}
