// What xDSL's own attributes, parser and verifier get wrong silently.
// RUN: treadle-opt %s --split-input-file --verify-diagnostics | treadle-opt --split-input-file | filecheck %s

// CHECK-LABEL: @special_floats
func.func @special_floats() {
  // CHECK-NEXT: dense<[0.0, -0.0]> : tensor<2xf32>
  %0 = graph.constant dense<[0.0, -0.0]> : tensor<2xf32>
  // CHECK-NEXT: dense<[-inf, inf, nan, 1.0e-45, 3.4028235e+38]> : tensor<5xf32>
  %1 = graph.constant dense<[-inf, inf, nan, 1.0e-45, 3.4028235e38]> : tensor<5xf32>
  // CHECK-NEXT: dense<[0.1, 0.30000000000000004]> : tensor<2xf64>
  %2 = graph.constant dense<[0.1, 0.30000000000000004]> : tensor<2xf64>
  // CHECK-NEXT: dense<[-0.0, 1.5]> : tensor<2xbf16>
  %3 = graph.constant dense<[-0.0, 1.5]> : tensor<2xbf16>
  // CHECK-NEXT: loop.constant -inf : f32
  %4 = loop.constant -inf : f32
  func.return
}

// CHECK-LABEL: @integers
func.func @integers() {
  // CHECK-NEXT: dense<18446744073709551615> : tensor<ui64>
  %0 = graph.constant dense<18446744073709551615> : tensor<ui64>
  // CHECK-NEXT: dense<-9223372036854775808> : tensor<i64>
  %1 = graph.constant dense<-9223372036854775808> : tensor<i64>
  // CHECK-NEXT: dense<true> : tensor<1000xi1>
  %2 = graph.constant dense<true> : tensor<1000xi1>
  // CHECK-NEXT: dense<"0x"> : tensor<0x3xi8>
  %3 = graph.constant dense<0> : tensor<0x3xi8>
  func.return
}

// Sizes stay apart from loop variables, and may multiply them.
// CHECK-LABEL: @subscripts
func.func @subscripts(%x: memref<?xf32>) {
  loop.for i0 < N {
    // CHECK: loop.load %x[N + i0]
    %0 = loop.load %x[i0 + N] : f32
    // CHECK: loop.load %x[N * i0]
    %1 = loop.load %x[i0 * N] : f32
    loop.yield
  }
  func.return
}

// -----

func.func @bits_for_a_float() {
  // expected-error @+1 {{write floats with a point, or as inf or nan}}
  %0 = graph.constant dense<0xff800000> : tensor<f32>
  func.return
}

// -----

func.func @too_few_bytes() {
  // expected-error @+1 {{not the elements of float32[2]}}
  %0 = graph.constant dense<"0x0000803F"> : tensor<2xf32>
  func.return
}

// -----

func.func @undefined() {
  // expected-error @+1 {{%nothing is not defined here}}
  %0 = graph.neg %nothing
  func.return
}

// -----

func.func @use_before_definition(%x: tensor<f32>) {
  // expected-error @+1 {{the definition of operand 0 (%late) does not dominate this use}}
  %early = "graph.neg"(%late) : (tensor<f32>) -> tensor<f32>
  %late = graph.neg %x
  func.return
}

// -----

func.func @own_result() {
  // expected-error @+1 {{does not dominate this use}}
  %0 = "graph.neg"(%0) : (tensor<f32>) -> tensor<f32>
  func.return
}

// -----

%outside = graph.iota size = 4
func.func @from_outside_the_function() {
  // expected-error @+1 {{does not dominate this use}}
  %0 = graph.neg %outside
  func.return
}

// -----

func.func @from_another_branch(%c: i1) -> i32 {
  cf.cond_br %c, ^left, ^right
^left:
  %0 = arith.constant 1 : i32
  cf.br ^right
^right:
  // expected-error @+1 {{does not dominate this use}}
  func.return %0 : i32
}
