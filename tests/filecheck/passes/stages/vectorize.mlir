// RUN: treadle-opt %s -p 'infer-shapes,convert-graph-to-loop,inline-stages,vectorize-stages{target=x86-64-v3}' --split-input-file | filecheck %s

// CHECK-LABEL: @elementwise
// CHECK-NEXT: loop.stage [i0: 64, i1: 512] vectorize = [i1] lanes = {{[0-9]+}}
func.func @elementwise(%x: tensor<64x512xf32>) -> tensor<64x512xf32> {
  %y = graph.exp %x
  func.return %y : tensor<64x512xf32>
}

// -----

// CHECK-LABEL: @short_rows
// CHECK-NEXT: loop.stage [i0: 512, i1: 3] vectorize = [i0, i1] lanes = {{[0-9]+}}
func.func @short_rows(%x: tensor<512x3xf32>) -> tensor<512x3xf32> {
  %y = graph.exp %x
  func.return %y : tensor<512x3xf32>
}

// -----

// CHECK-LABEL: @row_sums
// CHECK-NOT: vectorize = [i0]
// CHECK: loop.reduce add [r0: 4096] vectorize = [r0] lanes = {{[0-9]+}}
func.func @row_sums(%x: tensor<64x4096xf32>) -> tensor<64xf32> {
  %y = graph.reduce %x add axes = [1]
  func.return %y : tensor<64xf32>
}

// -----

// CHECK-LABEL: @product
// CHECK-NEXT: loop.stage [i0: 96, i1: 64] vectorize = [i1] lanes = {{[0-9]+}} unroll = [i0: {{[0-9]+}}]
// CHECK-NOT: vectorize
func.func @product(%a: tensor<96x32xf32>, %b: tensor<32x64xf32>) -> tensor<96x64xf32> {
  %y = graph.matmul %a, %b
  func.return %y : tensor<96x64xf32>
}

// -----

// CHECK-LABEL: @nothing_to_spread
// CHECK-NEXT: loop.stage [] {
// CHECK: loop.stage [i0: 0] {
func.func @nothing_to_spread(%x: tensor<f32>, %none: tensor<0xf32>) -> (tensor<f32>, tensor<0xf32>) {
  %y = graph.exp %x
  %z = graph.exp %none
  func.return %y, %z : tensor<f32>, tensor<0xf32>
}

// -----

// A few idle lanes cost less than transposing the larger operand.
// CHECK-LABEL: @ragged_columns
// CHECK-NEXT: loop.stage [i0: 1000, i1: 45] vectorize = [i1]
func.func @ragged_columns(%a: tensor<1000x500xf32>, %b: tensor<500x45xf32>) -> tensor<1000x45xf32> {
  %y = graph.matmul %a, %b
  func.return %y : tensor<1000x45xf32>
}

// -----

// Sixteen registers hold six rows of two vectors, even if the count of rows is unknown.
// CHECK-LABEL: @unknown_rows
// CHECK-NEXT: vectorize = [i1] lanes = 16 unroll = [i0: 6]
func.func @unknown_rows(%a: tensor<?x2048xf32>, %b: tensor<2048x512xf32>) -> tensor<?x512xf32> {
  %y = graph.matmul %a, %b
  func.return %y : tensor<?x512xf32>
}
