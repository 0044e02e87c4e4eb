// RUN: treadle-opt %s --split-input-file -p infer-shapes,simplify-graph,graph-cse,hoist-tensors | filecheck %s

// Shapes flow into bodies and out of them, and a yield ties two anonymous sizes together.
// CHECK-LABEL: @main
// CHECK-SAME: %y: tensor<?xf32, #treadle.dims<arg0_dim0>>
// CHECK: %sum = graph.add %a, %a : tensor<?xf32, #treadle.dims<arg0_dim0>>
// CHECK: } : tensor<?xf32, #treadle.dims<arg0_dim0>>
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>, %c: tensor<i1>) -> tensor<?xf32> {
  %r = graph.for k < 3 carry(%a = %x) {
    %either = graph.if %c {
      %sum = graph.add %a, %a
      graph.yield %sum
    } else {
      graph.yield %y
    } : tensor<?xf32>
    graph.yield %either
  }
  func.return %r : tensor<?xf32>
}

// -----

// A constant condition picks its branch, %w stops being carried, and its exp leaves the loop.
// What depends on the counter stays, as does a gather that may raise an error.
// CHECK-LABEL: @main
// CHECK-NEXT: %e = graph.exp %w
// CHECK-NEXT: graph.for k < 3 carry(%a = %x) {
// CHECK-NEXT: %m = graph.mul %a, %e
// CHECK-NEXT: %g = graph.gather %w, %i
// CHECK-NEXT: %s = graph.slice %w starts = [min(3, k)]
// CHECK-NOT: graph.if
// CHECK-NOT: graph.while
func.func @main(%x: tensor<4xf32>, %w: tensor<4xf32>, %i: tensor<4xi64>) -> tensor<4xf32> {
  %no = graph.constant dense<false> : tensor<i1>
  %r, %same = graph.for k < 3 carry(%a = %x, %b = %w) {
    %e = graph.exp %b
    %m = graph.mul %a, %e
    %g = graph.gather %b, %i axis = 0
    %s = graph.slice %b starts = [min(k, 3)] steps = [1] shape = [1]
    %next = graph.if %no {
      graph.yield %a
    } else {
      %f = graph.fma %m, %g, %s
      graph.yield %f
    }
    graph.yield %next, %b
  }
  %y = graph.while %no carry(%p = %r) {
    %q = graph.neg %p
    graph.yield %no, %q
  }
  func.return %y : tensor<4xf32>
}

// -----

// A body shares what was computed before it, but not what its sibling computes.
// CHECK-LABEL: @main
// CHECK: graph.if
// CHECK-NEXT: %t = graph.tanh %x
// CHECK-NEXT: graph.add %t, %e
// CHECK: else
// CHECK-NEXT: %u = graph.tanh %x
func.func @main(%x: tensor<4xf32>, %c: tensor<i1>) -> (tensor<4xf32>, tensor<4xf32>) {
  %e = graph.exp %x
  %y = graph.if %c {
    %t = graph.tanh %x
    %again = graph.exp %x
    %sum = graph.add %t, %again
    graph.yield %sum
  } else {
    %u = graph.tanh %x
    graph.yield %u
  }
  func.return %y, %e : tensor<4xf32>, tensor<4xf32>
}
