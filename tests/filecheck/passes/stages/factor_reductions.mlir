// RUN: treadle-opt %s -p infer-shapes,convert-graph-to-loop,inline-stages,factor-reductions --split-input-file | filecheck %s

// CHECK-LABEL: @long
// CHECK-NEXT: %[[PARTS:.*]] = loop.stage [i0: [[CHUNKS:[0-9]+]]] {
// CHECK-NEXT: loop.reduce add [r0: [[LENGTH:[0-9]+]]] {
// CHECK-NEXT: loop.load %x[i0 * [[LENGTH]] + r0]
// CHECK: %y = loop.stage [] {
// CHECK-NEXT: loop.reduce add [r0: [[CHUNKS]]] {
// CHECK-NEXT: loop.load %[[PARTS]][r0]
// CHECK: loop.sqrt
func.func @long(%x: tensor<4194304xf32>) -> tensor<f32> {
  %sum = graph.reduce %x add axes = [0]
  %y = graph.sqrt %sum
  func.return %y : tensor<f32>
}

// -----

// CHECK-LABEL: @last_chunk_is_short
// CHECK: loop.reduce max [r0: min({{.*}}N{{.*}})] {
// CHECK: %y = loop.stage [] {
func.func @last_chunk_is_short(%x: tensor<?xf32, #treadle.dims<N>>) -> tensor<f32> {
  %y = graph.reduce %x max axes = [0]
  func.return %y : tensor<f32>
}

// -----

// CHECK-LABEL: @short
// CHECK-NEXT: %y = loop.stage [] {
// CHECK-NEXT: loop.reduce add [r0: 100] {
func.func @short(%x: tensor<100xf32>) -> tensor<f32> {
  %y = graph.reduce %x add axes = [0]
  func.return %y : tensor<f32>
}

// -----

// CHECK-LABEL: @many_rows
// CHECK-NEXT: %y = loop.stage [i0: 1024] {
// CHECK-NEXT: loop.reduce add [r0: 1048576] {
func.func @many_rows(%x: tensor<1024x1048576xf32>) -> tensor<1024xf32> {
  %y = graph.reduce %x add axes = [1]
  func.return %y : tensor<1024xf32>
}
