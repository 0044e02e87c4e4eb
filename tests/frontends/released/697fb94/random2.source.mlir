builtin.module {
  func.func @main(%0: tensor<5x1x4xf32>, %1: tensor<f32>, %2: tensor<i64>, %3: tensor<5x1x4xf32>, %4: tensor<i16>, %5: tensor<1x4xi1>, %6: tensor<i1>) -> (tensor<5x1x4xi1>, tensor<5x1x4xf32>, tensor<5x1x4xf32>, tensor<5x1x4xf32>, tensor<2x1x5xf32>, tensor<5x1x4xf32>) attributes {treadle.inputs = ["x0", "x1", "x2", "x3", "x4", "x5", "x6"], treadle.outputs = ["y0", "y1", "y2", "y3", "y4", "y5"], treadle.overwrites = #treadle.ints<[-1, 3, -1, -1, -1, -1]>, treadle.ranges = {x2 = [1 : i64, 1 : i64]}} {
    %7 = graph.constant dense<[[[true, true, true, true]], [[true, true, true, true]], [[true, true, true, true]], [[true, true, true, true]], [[true, true, true, true]]]> : tensor<5x1x4xi1>
    %8, %9 = graph.for _step0 < 2 carry(%10 = %0, %11 = %0) {
      %12 = graph.slice %11 starts = [4, 0, 0] steps = [-1, 1, 1] shape = [5, 1, 4] : tensor<5x1x4xf32>
      %13 = graph.constant dense<1.0> : tensor<f32>
      %14 = graph.broadcast %13 shape = [2, 1, 4] : tensor<2x1x4xf32>
      %15 = graph.update_slice %12, %14 starts = [0, 0, 0] steps = [2, 1, 1] : tensor<5x1x4xf32>
      graph.yield %15, %10
    }
    %16 = graph.reshape %9 shape = [20] : tensor<20xf32>
    %17 = graph.call @flip with %16 : tensor<20xf32>
    %18 = graph.reshape %17 shape = [5, 1, 4] : tensor<5x1x4xf32>
    %19 = graph.erf %3 : tensor<5x1x4xf32>
    %20 = graph.reduce %18 min axes = [1] : tensor<5x4xf32>
    %21 = graph.reshape %20 shape = [5, 1, 4] : tensor<5x1x4xf32>
    %22 = graph.constant dense<0.0> : tensor<f32>
    %23 = graph.pad %9, %22 low = [0, 0, 1] high = [0, 0, 1] : tensor<5x1x6xf32>
    %24 = graph.reduce_window %23 min strides = [2] dilations = [1] window = [3] : tensor<5x1x2xf32>
    %25 = graph.transpose %24 axes = [2, 1, 0] : tensor<2x1x5xf32>
    %26 = graph.gather %25, %4 axis = 0 forwards = true : tensor<1x5xf32>
    %27 = graph.constant dense<[3.0, 3.0, 3.0, 3.0, 3.0]> : tensor<5xf32>
    %28 = graph.max %26, %27 : tensor<1x5xf32>
    %29 = graph.scatter %25, %28, %4 add axis = 0 forwards = true : tensor<2x1x5xf32>
    %30 = graph.if %6 {
      %31 = graph.constant dense<1.0> : tensor<f32>
      graph.yield %0
    } else {
      %32 = graph.constant dense<1.0> : tensor<f32>
      graph.yield %0
    } : tensor<5x1x4xf32>
    func.return %7, %8, %19, %21, %29, %30 : tensor<5x1x4xi1>, tensor<5x1x4xf32>, tensor<5x1x4xf32>, tensor<5x1x4xf32>, tensor<2x1x5xf32>, tensor<5x1x4xf32>
  }
}
