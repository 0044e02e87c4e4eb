// RUN: treadle-opt %s -p form-fma | filecheck %s

!v = tensor<4xf32>

// CHECK-LABEL: @three_forms
// CHECK-NEXT: %sum = graph.fma %a, %b, %c
// CHECK-NEXT: %[[C:.*]] = graph.neg %c
// CHECK-NEXT: %less = graph.fma %sum, %b, %[[C]]
// CHECK-NEXT: %[[K:.*]] = graph.constant dense<-3.0>
// CHECK-NEXT: %y = graph.fma %less, %[[K]], %c
func.func @three_forms(%a: !v, %b: !v, %c: !v) -> !v {
  %p = graph.mul %a, %b
  %sum = graph.add %c, %p
  %q = graph.mul %sum, %b
  %less = graph.sub %q, %c
  %k = graph.constant dense<3.0> : tensor<f32>
  %r = graph.mul %k, %less
  %y = graph.sub %c, %r
  func.return %y : !v
}

// CHECK-LABEL: @sum_of_squares
// CHECK: %y = graph.fma %b, %b, %p
func.func @sum_of_squares(%a: !v, %b: !v) -> !v {
  %p = graph.mul %a, %a
  %q = graph.mul %b, %b
  %y = graph.add %p, %q
  func.return %y : !v
}

// CHECK-LABEL: @may_cancel
// CHECK-NOT: graph.fma
func.func @may_cancel(%a: !v, %b: !v, %c: !v) -> (!v, !v, !v) {
  %p = graph.mul %a, %a
  %q = graph.mul %b, %b
  %difference = graph.sub %p, %q
  %r = graph.mul %a, %b
  %s = graph.mul %a, %c
  %sum = graph.add %r, %s
  %t = graph.mul %c, %c
  %u = graph.mul %b, %c
  %reversed = graph.slice %u starts = [3] steps = [-1] shape = [4]
  %negated = graph.neg %reversed
  %disguised = graph.add %t, %negated
  func.return %difference, %sum, %disguised : !v, !v, !v
}

// CHECK-LABEL: @used_twice
// CHECK-NOT: graph.fma
func.func @used_twice(%x: !v, %s: !v) -> !v {
  %p = graph.mul %x, %s
  %peak = graph.reduce %p max axes = [0]
  %y = graph.sub %p, %peak
  func.return %y : !v
}

// CHECK-LABEL: @peak_of_another_product
// CHECK-NOT: graph.fma
func.func @peak_of_another_product(%x: !v, %z: !v, %s: !v) -> !v {
  %p = graph.mul %x, %s
  %q = graph.mul %z, %s
  %peak = graph.reduce %q max axes = [0]
  %y = graph.sub %p, %peak
  func.return %y : !v
}

// CHECK-LABEL: @broadcast_or_integer
// CHECK-NOT: graph.fma
func.func @broadcast_or_integer(%a: !v, %c: tensor<9x4xf32>, %i: tensor<4xi32>)
    -> (tensor<9x4xf32>, tensor<4xi32>) {
  %p = graph.mul %a, %a
  %y = graph.add %p, %c
  %q = graph.mul %i, %i
  %z = graph.add %q, %i
  func.return %y, %z : tensor<9x4xf32>, tensor<4xi32>
}

// CHECK-LABEL: @reductions
// CHECK: %dot = graph.reduce %p add axes = [0] contract = true
// CHECK: %peak = graph.reduce %q max axes = [0] :
func.func @reductions(%a: !v, %b: !v) -> (tensor<f32>, tensor<f32>) {
  %p = graph.mul %a, %b
  %dot = graph.reduce %p add axes = [0]
  %q = graph.mul %a, %a
  %peak = graph.reduce %q max axes = [0]
  func.return %dot, %peak : tensor<f32>, tensor<f32>
}
