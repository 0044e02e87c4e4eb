// RUN: treadle-opt %s -p infer-shapes,convert-graph-to-loop,fold-constant-stages --split-input-file | filecheck %s

!m = tensor<2x2xi32>

// CHECK-LABEL: @chain_of_copies
// CHECK-NEXT: %[[W:.*]] = graph.constant dense<{{..}}2, 4], [1, 3]]>
// CHECK-NEXT: %y = loop.stage
// CHECK: loop.load %[[W]][i0, i1]
func.func @chain_of_copies(%x: !m) -> !m {
  %w = graph.constant dense<[[1, 2], [3, 4]]> : !m
  %t = graph.transpose %w axes = [1, 0]
  %r = graph.slice %t starts = [1, 0] steps = [-1, 1] shape = [2, 2]
  %y = graph.add %x, %r
  func.return %y : !m
}

// -----

// CHECK-LABEL: @left_alone
// CHECK-DAG: %result = loop.stage
// CHECK-DAG: %arithmetic = loop.stage
// CHECK-DAG: %large = loop.stage
// CHECK-DAG: %symbolic = loop.stage
func.func @left_alone(%x: tensor<?x2xf32, #treadle.dims<N>>) -> (tensor<2xf32>, tensor<1000x2xf32>, tensor<?x2xf32, #treadle.dims<N>>) {
  %w = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %result = graph.slice %w starts = [1] steps = [-1] shape = [2]
  %arithmetic = graph.exp %w
  %large = graph.broadcast %w shape = [1000, 2]
  %y = graph.add %large, %arithmetic
  %symbolic = graph.broadcast %w shape = [N, 2]
  %z = graph.add %x, %symbolic
  func.return %result, %y, %z : tensor<2xf32>, tensor<1000x2xf32>, tensor<?x2xf32, #treadle.dims<N>>
}
