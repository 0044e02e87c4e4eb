// RUN: treadle-opt %s -p simplify-graph | filecheck %s

!v = tensor<4xf32>
!i = tensor<4xi32>

// CHECK-LABEL: @neutral
// CHECK-NEXT: func.return %x
func.func @neutral(%x: !v) -> !v {
  %ones = graph.constant dense<1.0> : !v
  %zero = graph.constant dense<0.0> : tensor<f32>
  %minus_zero = graph.neg %zero
  %a = graph.mul %ones, %x
  %b = graph.sub %a, %zero
  %c = graph.add %b, %minus_zero
  %d = graph.neg %c
  %y = graph.neg %d
  func.return %y : !v
}

// CHECK-LABEL: @no_fast_math
// CHECK: graph.add
// CHECK-NEXT: graph.mul
// CHECK-NEXT: graph.div
// CHECK-NEXT: graph.div
// CHECK-NEXT: graph.exp
// CHECK-NEXT: graph.log
// CHECK-NEXT: graph.sub
func.func @no_fast_math(%x: !v) -> !v {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %three = graph.constant dense<3.0> : tensor<f32>
  %tiniest = graph.constant dense<1.4e-45> : tensor<f32>
  %a = graph.add %x, %zero
  %b = graph.mul %a, %zero
  %c = graph.div %b, %three
  %d = graph.div %c, %tiniest
  %e = graph.exp %d
  %f = graph.log %e
  %y = graph.sub %f, %f
  func.return %y : !v
}

// CHECK-LABEL: @integers
// CHECK-NEXT: %zero = graph.constant
// CHECK-NEXT: %product = graph.broadcast %zero
// CHECK-NEXT: func.return %x, %product
func.func @integers(%x: !i) -> (!i, !i) {
  %zero = graph.constant dense<0> : tensor<i32>
  %sum = graph.add %zero, %x
  %product = graph.mul %x, %zero
  func.return %sum, %product : !i, !i
}

// CHECK-LABEL: @powers
// CHECK-NEXT: %[[SQUARE:.*]] = graph.mul %x, %x
// CHECK-NOT: graph.pow
// CHECK: %cube = graph.fma %[[SQUARE]], %x, %
// CHECK-NEXT: %[[QUARTER:.*]] = graph.constant dense<0.25>
// CHECK-NEXT: %part = graph.mul %cube, %[[QUARTER]]
// CHECK-NEXT: graph.sqrt %part
// CHECK-NEXT: graph.abs
// CHECK: %root = graph.select
// CHECK-NEXT: %large = graph.constant
// CHECK-NEXT: %y = graph.pow %root, %large
func.func @powers(%x: !v) -> !v {
  %three = graph.constant dense<3.0> : tensor<f32>
  %divisor = graph.constant dense<4.0> : tensor<f32>
  %half = graph.constant dense<0.5> : tensor<f32>
  %cube = graph.pow %x, %three
  %part = graph.div %cube, %divisor
  %root = graph.pow %part, %half
  %large = graph.constant dense<13.0> : tensor<f32>
  %y = graph.pow %root, %large
  func.return %y : !v
}

// CHECK-LABEL: @selects
// CHECK-NEXT: %y = graph.select %c, %b, %a
func.func @selects(%c: tensor<4xi1>, %a: !v, %b: !v) -> !v {
  %always = graph.constant dense<true> : tensor<4xi1>
  %first = graph.select %always, %a, %b
  %not = graph.not %c
  %y = graph.select %not, %first, %b
  func.return %y : !v
}

// CHECK-LABEL: @broadcast_sinks
// CHECK-NEXT: %[[SMALL:.*]] = graph.exp %x : tensor<4xf32>
// CHECK-NEXT: %y = graph.broadcast %[[SMALL]] shape = [9, 4]
func.func @broadcast_sinks(%x: !v) -> tensor<9x4xf32> {
  %wide = graph.broadcast %x shape = [9, 4]
  %y = graph.exp %wide
  func.return %y : tensor<9x4xf32>
}

// CHECK-LABEL: @casts
// CHECK-NEXT: %half = graph.cast %x to = f16
// CHECK-NEXT: %rounded = graph.cast %half to = f32
// CHECK-NEXT: %float = graph.cast %i to = f32
// CHECK-NEXT: %back = graph.cast %float to = i32
func.func @casts(%x: !v, %i: !i) -> (!v, !i) {
  %double = graph.cast %x to = f64
  %same = graph.cast %double to = f32
  %half = graph.cast %same to = f16
  %rounded = graph.cast %half to = f32
  %float = graph.cast %i to = f32
  %back = graph.cast %float to = i32
  func.return %rounded, %back : !v, !i
}
