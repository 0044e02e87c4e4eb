// RUN: treadle-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{graph.frobnicate is not registered}}
  %0 = graph.frobnicate %x
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{func.return: Expected arguments to have the same types}}
  func.return %x : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{Treadle reads linalg, not StableHLO}}
  %0 = stablehlo.add %x, %x : tensor<4xf32>
  func.return %0 : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{Treadle reads linalg, not TOSA}}
  %0 = "tosa.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %0 : tensor<4xf32>
}

// -----

func.func @f() {
  // expected-error @+1 {{a dump leaves out large constants}}
  %0 = graph.constant dense<elided> : tensor<100xf32>
  func.return
}
