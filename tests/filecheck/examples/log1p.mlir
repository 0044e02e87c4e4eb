// RUN: treadle-opt %s --pass-dir %S/../../../examples/passes/log1p.py --report-matches 2>&1 | filecheck %s
// RUN: treadle-opt %s --pass-dir %S/../../../examples/passes -p log1p --entry either_order --verify-each | filecheck %s --check-prefix ONE
// RUN: not treadle-opt %s --pass-dir %S/../../../examples/passes/log1p.py --entry used_outside 2>&1 | filecheck %s --check-prefix MISS

// CHECK: log1p: 3 matches

// CHECK-LABEL: @either_order
// CHECK-NEXT: %[[A:.*]] = graph.log1p %x
// CHECK-NEXT: %[[B:.*]] = graph.log1p %y
// CHECK-NEXT: func.return %[[A]], %[[B]]
// ONE-COUNT-2: graph.log1p
func.func @either_order(%x: tensor<3x5xf32>, %y: tensor<7xf64>) -> (tensor<3x5xf32>, tensor<7xf64>) {
  %one = graph.constant dense<1.0> : tensor<f32>
  %ones = graph.constant dense<1.0> : tensor<7xf64>
  %0 = graph.add %one, %x
  %a = graph.log %0
  %1 = graph.add %y, %ones
  %b = graph.log %1
  func.return %a, %b : tensor<3x5xf32>, tensor<7xf64>
}

// CHECK-LABEL: @symbolic
// CHECK-NEXT: graph.log1p %x : tensor<?x4xf32, #treadle.dims<rows>>
func.func @symbolic(%x: tensor<?x4xf32, #treadle.dims<rows>>) -> tensor<?x4xf32, #treadle.dims<rows>> {
  %one = graph.constant dense<1.0> : tensor<f32>
  %0 = graph.add %x, %one
  %1 = graph.log %0
  func.return %1 : tensor<?x4xf32, #treadle.dims<rows>>
}

// CHECK-LABEL: @other_constant
// CHECK-NOT: graph.log1p
func.func @other_constant(%x: tensor<4xf32>) -> tensor<4xf32> {
  %two = graph.constant dense<2.0> : tensor<f32>
  %0 = graph.add %x, %two
  %1 = graph.log %0
  func.return %1 : tensor<4xf32>
}

// CHECK-LABEL: @used_outside
// CHECK-NOT: graph.log1p
// MISS: error: no pattern pass matched
// MISS-NEXT: the nearest miss of log1p:
// MISS-NEXT: pattern op: graph.add at {{.*}}log1p.py:10:19
// MISS-NEXT: graph op: graph.add at {{.*}}log1p.mlir:51:
// MISS-NEXT: at fault: outside use
// MISS-NEXT: expected: no use outside the match
// MISS-NEXT: actual: also used by func.return
func.func @used_outside(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %one = graph.constant dense<1.0> : tensor<f32>
  %0 = graph.add %x, %one
  %1 = graph.log %0
  func.return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
