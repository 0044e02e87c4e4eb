// RUN: treadle-opt %s -p fuse-dense | filecheck %s
// RUN: treadle-opt %s -p fuse-dense,legalize | filecheck %s --check-prefix=LEGAL

!m = tensor<8x8xf32>

// CHECK-LABEL: @layers
// CHECK-NEXT: %hidden = graph.dense %x, %w, %bias activation = relu
// CHECK-NEXT: %gelu = graph.dense %hidden, %w, %bias activation = gelu
// CHECK-NEXT: %y = graph.tanh %gelu
// LEGAL-NOT: graph.dense
// LEGAL: graph.matmul
// LEGAL-NOT: graph.dense
func.func @layers(%x: !m, %w: !m, %bias: tensor<8xf32>) -> !m {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %p = graph.matmul %x, %w
  %s = graph.add %p, %bias
  %hidden = graph.max %s, %zero
  %q = graph.matmul %hidden, %w
  %t = graph.add %bias, %q
  %gelu = graph.gelu %t approximate = false
  %y = graph.tanh %gelu
  func.return %y : !m
}

// CHECK-LABEL: @sum_is_needed
// CHECK-NEXT: %s = graph.dense %x, %x, %bias activation = none
// CHECK-NEXT: %y = graph.sigmoid %s
func.func @sum_is_needed(%x: !m, %bias: tensor<8xf32>) -> (!m, !m) {
  %p = graph.matmul %x, %x
  %s = graph.add %p, %bias
  %y = graph.sigmoid %s
  func.return %s, %y : !m, !m
}

// CHECK-LABEL: @not_layers
// CHECK-NOT: graph.dense
func.func @not_layers(%x: !m, %w: !m, %bias: tensor<8xf32>) -> (!m, !m, !m) {
  %needed = graph.matmul %x, %w
  %biased = graph.add %needed, %bias
  %p = graph.matmul %w, %x
  %residual = graph.add %p, %x
  func.return %needed, %biased, %residual : !m, !m, !m
}
