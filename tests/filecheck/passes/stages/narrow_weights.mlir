// RUN: treadle-opt %s -p 'convert-graph-to-loop,vectorize-stages{target=x86-64-v3},narrow-weights{min_bytes=0}' --split-input-file | filecheck %s

// CHECK-LABEL: @bfloat16
// CHECK-NEXT: %[[W:.*]] = graph.constant {{.*}} : tensor<32x16xbf16>
// CHECK: %[[HALF:.*]] = loop.load %[[W]][r0, i1] : bf16
// CHECK-NEXT: loop.cast %[[HALF]] : f32
func.func @bfloat16(%x: tensor<2x32xf32>) -> tensor<2x16xf32> {
  %w = graph.constant dense<1.5> : tensor<32x16xf32>
  %y = graph.matmul %x, %w : tensor<2x16xf32>
  func.return %y : tensor<2x16xf32>
}

// -----

// CHECK-LABEL: @float16
// CHECK-NEXT: graph.constant {{.*}} : tensor<32x16xf16>
func.func @float16(%x: tensor<2x32xf32>) -> tensor<2x16xf32> {
  %w = graph.constant dense<1025.0> : tensor<32x16xf32>
  %y = graph.matmul %x, %w : tensor<2x16xf32>
  func.return %y : tensor<2x16xf32>
}

// -----

// CHECK-LABEL: @inexact
// CHECK-NOT: f16
func.func @inexact(%x: tensor<2x32xf32>) -> tensor<2x16xf32> {
  %w = graph.constant dense<0.1> : tensor<32x16xf32>
  %y = graph.matmul %x, %w : tensor<2x16xf32>
  func.return %y : tensor<2x16xf32>
}

// -----

// CHECK-LABEL: @many_rows
// CHECK-NOT: f16
func.func @many_rows(%x: tensor<96x32xf32>) -> tensor<96x16xf32> {
  %w = graph.constant dense<1.5> : tensor<32x16xf32>
  %y = graph.matmul %x, %w : tensor<96x16xf32>
  func.return %y : tensor<96x16xf32>
}
