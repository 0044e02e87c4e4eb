// RUN: treadle-opt %s -p infer-shapes,convert-graph-to-loop,inline-stages,reshape-reductions --split-input-file | filecheck %s

// CHECK-LABEL: @contiguous
// CHECK: loop.reduce add [r0: 49] {
// CHECK-NEXT: loop.load %x[i0, r0 floordiv 7, r0 mod 7]
func.func @contiguous(%x: tensor<8x7x7xf32>) -> tensor<8xf32> {
  %y = graph.reduce %x add axes = [1, 2]
  func.return %y : tensor<8xf32>
}

// -----

// CHECK-LABEL: @apart
// CHECK: loop.reduce add [r0: 7, r1: 7] {
// CHECK-NEXT: loop.load %x[r0, i0, r1]
func.func @apart(%x: tensor<7x8x7xf32>) -> tensor<8xf32> {
  %y = graph.reduce %x add axes = [0, 2]
  func.return %y : tensor<8xf32>
}

// -----

// CHECK-LABEL: @divided
// CHECK: loop.reduce add [r0: 4, r1: 16] {
// CHECK-NEXT: loop.load %x[r0, i0, r1]
func.func @divided(%x: tensor<4x5x16xf32>) -> tensor<5xf32> {
  %heads = graph.transpose %x axes = [1, 0, 2]
  %rows = graph.reshape %heads shape = [5, 64]
  %y = graph.reduce %rows add axes = [1]
  func.return %y : tensor<5xf32>
}

// -----

// CHECK-LABEL: @guarded
// CHECK: loop.reduce max [r0: 9, r1: 7] {
func.func @guarded(%x: tensor<7x5xf32>, %fill: tensor<f32>) -> tensor<f32> {
  %padded = graph.pad %x, %fill low = [1, 1] high = [1, 1]
  %y = graph.reduce %padded max axes = [0, 1]
  func.return %y : tensor<f32>
}
