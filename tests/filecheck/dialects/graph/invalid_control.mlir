// RUN: treadle-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the condition must be bool[], not float32[4]}}
  graph.if %x {
    graph.yield
  } else {
    graph.yield
  }
  func.return
}

// -----

func.func @f(%c: tensor<i1>, %x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{what each body yields must be float32[4], not float32[3]}}
  %0 = graph.if %c {
    graph.yield %x
  } else {
    graph.yield %y
  }
  func.return
}

// -----

func.func @f(%c: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error @+1 {{what its body yields must be 2 tensors, not 1}}
  %0 = graph.while %c carry(%a = %x) {
    graph.yield %a
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %0 = graph.for k < 9 carry(%a = %x) {
    // expected-error @+1 {{can leave axis 0 of float32[4]}}
    %one = graph.slice %a starts = [min(k, 8)] steps = [1] shape = [1]
    graph.yield %a
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{can leave axis 0 of float32[4]}}
  %0 = graph.update_slice %x, %y starts = [2] steps = [1]
  func.return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{its operand must be int64[], not float32[]}}
  graph.bind_size %x n
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{`reuses` needs, for each result, -1 or an operand of its own}}
  %0 = loop.launch @f reuses = [1] with %x, %y : tensor<4xf32>
  func.return
}
