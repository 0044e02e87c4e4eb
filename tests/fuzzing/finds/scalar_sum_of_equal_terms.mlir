// settings: {"schedule_seed": 211712, "sizes": {"N": 3}}
// output 3: element [] is 15.754027, expected 15.754055 within 1.9e-05 (1 of 1 elements are wrong)
builtin.module {
  func.func @main(%0: tensor<17x?x?xf32, #treadle.dims<N, N>>, %1: tensor<1xf32>, %2: tensor<i64>, %3: tensor<17x?x?xf32, #treadle.dims<N, N>>) -> (tensor<17x?x?xf32, #treadle.dims<N, N>>, tensor<1xf32>, tensor<?xf32, #treadle.dims<N * N * 17>>, tensor<f32>) attributes {treadle.inputs = ["x0", "x4", "x3", "x7"]} {
    %4 = graph.reshape %0 shape = [N * N * 17] : tensor<?xf32, #treadle.dims<N * N * 17>>
    %5 = graph.iota size = N * N * 17 : tensor<?xi64, #treadle.dims<N * N * 17>>
    %6 = graph.constant dense<5> : tensor<i64>
    %7 = graph.mod %5, %6 : tensor<?xi64, #treadle.dims<N * N * 17>>
    %8 = graph.cast %7 to = f32 : tensor<?xf32, #treadle.dims<N * N * 17>>
    %9 = graph.constant dense<[4]> : tensor<1xi64>
    %10 = graph.mod %9, %2 : tensor<1xi64>
    %11 = graph.gather %8, %10 axis = 0 : tensor<1xf32>
    %12 = graph.constant dense<0.0> : tensor<f32>
    %13 = graph.pad %4, %12 low = [1] high = [1] : tensor<?xf32, #treadle.dims<N * N * 17 + 2>>
    %14 = graph.reduce_window %13 add strides = [1] dilations = [1] window = [3] : tensor<?xf32, #treadle.dims<N * N * 17>>
    %15 = graph.broadcast %1 shape = [N * N * 17] : tensor<?xf32, #treadle.dims<N * N * 17>>
    %16 = graph.reduce %15 add axes = [0] : tensor<f32>
    func.return %3, %11, %14, %16 : tensor<17x?x?xf32, #treadle.dims<N, N>>, tensor<1xf32>, tensor<?xf32, #treadle.dims<N * N * 17>>, tensor<f32>
  }
}
