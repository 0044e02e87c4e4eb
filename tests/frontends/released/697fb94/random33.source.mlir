builtin.module {
  func.func @main(%0: tensor<9x2xi64>, %1: tensor<65xui64>, %2: tensor<2x9x1xf16>) -> (tensor<9x65xi64>, tensor<2x9x1xi64>, tensor<2x9x1xf16>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1", "y2"], treadle.overwrites = #treadle.ints<[-1, -1, 2]>} {
    %3 = graph.cast %1 to = i64 : tensor<65xi64>
    %4 = graph.constant dense<2> : tensor<i64>
    %5 = graph.mod %3, %4 : tensor<65xi64>
    %6 = graph.gather %0, %5 axis = 1 : tensor<9x65xi64>
    %7 = graph.reshape %0 shape = [18] : tensor<18xi64>
    %8 = graph.call @flip with %7 : tensor<18xi64>
    %9 = graph.reshape %8 shape = [9, 2] : tensor<9x2xi64>
    %10 = graph.transpose %9 axes = [1, 0] : tensor<2x9xi64>
    %11 = graph.mul %10, %10 : tensor<2x9xi64>
    %12 = graph.reshape %11 shape = [2, 9, 1] : tensor<2x9x1xi64>
    %13 = graph.constant dense<1.0> : tensor<f16>
    %14 = graph.copysign %2, %13 : tensor<2x9x1xf16>
    %15 = graph.sort %14 axis = 1 : tensor<2x9x1xf16>
    %16 = graph.slice %15 starts = [0, 8, 0] steps = [1, -1, 1] shape = [2, 9, 1] : tensor<2x9x1xf16>
    %17 = graph.log_softmax %16 axes = [1] : tensor<2x9x1xf16>
    func.return %6, %12, %17 : tensor<9x65xi64>, tensor<2x9x1xi64>, tensor<2x9x1xf16>
  }
}
