builtin.module {
  func.func @main(%0: tensor<17x16xf32>, %1: tensor<17x16xf32>, %2: tensor<16x7xf32>, %3: tensor<17x7xi32>, %4: tensor<7xi32>, %5: tensor<i64>) -> (tensor<17x7xf32>, tensor<1x7xi32>, tensor<17x?xi32, #treadle.dims<min(7, _size0)>>) attributes {treadle.inputs = ["x0", "x1", "x2", "x3", "x4", "x5"], treadle.outputs = ["y0", "y1", "y2"], treadle.ranges = {x4 = [-3 : i64, 8 : i64], x5 = [4 : i64, 4 : i64]}} {
    %6 = graph.constant dense<-0.4174449> : tensor<f32>
    %7 = graph.layer_norm %0, %1, %6 axes = [1] epsilon = 0.01 : tensor<17x16xf32>
    %8 = graph.iota size = 17 : tensor<17xi64>
    %9 = graph.reshape %8 shape = [17, 1] : tensor<17x1xi64>
    %10 = graph.constant dense<3> : tensor<i64>
    %11 = graph.mul %9, %10 : tensor<17x1xi64>
    %12 = graph.constant dense<17> : tensor<i64>
    %13 = graph.add %11, %12 : tensor<17x1xi64>
    %14 = graph.constant dense<2> : tensor<i64>
    %15 = graph.trunc_div %13, %14 : tensor<17x1xi64>
    %16 = graph.cast %15 to = f32 : tensor<17x1xf32>
    %17 = graph.add %7, %16 : tensor<17x16xf32>
    %18 = graph.matmul %17, %2 : tensor<17x7xf32>
    %19 = graph.sigmoid %18 : tensor<17x7xf32>
    %20 = graph.dot2 %3, %4 : tensor<17x7xi32>
    %21 = graph.slice %20 starts = [9, 0] steps = [1, 1] shape = [5, 7] : tensor<5x7xi32>
    %22 = graph.slice %21 starts = [2, 0] steps = [2, 1] shape = [1, 7] : tensor<1x7xi32>
    graph.bind_size %5 _size0 limit = 7
    %23 = graph.slice %20 starts = [0, 0] steps = [1, 1] shape = [17, min(7, _size0)] : tensor<17x?xi32, #treadle.dims<min(7, _size0)>>
    %24 = graph.constant dense<-8> : tensor<i32>
    %25 = graph.max %23, %24 : tensor<17x?xi32, #treadle.dims<min(7, _size0)>>
    func.return %19, %22, %25 : tensor<17x7xf32>, tensor<1x7xi32>, tensor<17x?xi32, #treadle.dims<min(7, _size0)>>
  }
}
