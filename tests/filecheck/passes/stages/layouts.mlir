// RUN: treadle-opt %s -p 'infer-shapes,convert-graph-to-loop,choose-layouts{target=x86-64-v3}' --split-input-file | filecheck %s

// CHECK-LABEL: @weights
// CHECK: %p = loop.stage [i0: 9, i1: 64] {
// CHECK-DAG: loop.load %w[i1, r0]
// CHECK-DAG: loop.load %x[r0, i0]
// CHECK: %y = loop.stage [i0: 64, i1: 9] {
// CHECK-NEXT: loop.load %p[i1, i0]
func.func @weights(%x: tensor<32x9xf32>) -> tensor<64x9xf32> {
  %w = graph.constant dense<2.0> : tensor<64x32xf32>
  %p = graph.matmul %w, %x
  %y = graph.tanh %p
  func.return %y : tensor<64x9xf32>
}

// -----

// CHECK-LABEL: @result
// CHECK: %y = loop.stage [i0: 64, i1: 9] {
func.func @result(%x: tensor<32x9xf32>) -> tensor<64x9xf32> {
  %w = graph.constant dense<2.0> : tensor<64x32xf32>
  %y = graph.matmul %w, %x
  func.return %y : tensor<64x9xf32>
}

// -----

// CHECK-LABEL: @no_weights
// CHECK: %p = loop.stage [i0: 64, i1: 9] {
func.func @no_weights(%w: tensor<64x32xf32>, %x: tensor<32x9xf32>) -> tensor<64x9xf32> {
  %p = graph.matmul %w, %x
  %y = graph.tanh %p
  func.return %y : tensor<64x9xf32>
}

// -----

// CHECK-LABEL: @both_bodies_of_a_branch
// CHECK: loop.stage [i0: 9, i1: 64] {
// CHECK: } else {
// CHECK-NEXT: loop.stage [i0: 9, i1: 64] {
// CHECK: %y = loop.stage [i0: 64, i1: 9] {
// CHECK-NEXT: loop.load %p[i1, i0]
func.func @both_bodies_of_a_branch(%c: tensor<i1>, %x: tensor<32x9xf32>, %z: tensor<64x9xf32>)
    -> tensor<64x9xf32> {
  %w = graph.constant dense<2.0> : tensor<64x32xf32>
  %p = graph.if %c {
    %product = graph.matmul %w, %x
    graph.yield %product
  } else {
    %negated = graph.neg %z
    graph.yield %negated
  }
  %y = graph.tanh %p
  func.return %y : tensor<64x9xf32>
}
