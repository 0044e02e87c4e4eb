builtin.module {
  func.func @main(%0: tensor<f32>, %1: tensor<f32>) -> (tensor<f32>, tensor<5x6xf32>) attributes {treadle.inputs = ["x0", "x1"], treadle.outputs = ["y0", "y1"], treadle.overwrites = #treadle.ints<[1, -1]>} {
    %2 = graph.sub %0, %0 : tensor<f32>
    %3 = graph.add %2, %1 : tensor<f32>
    %4 = graph.constant dense<-2.0> : tensor<f32>
    %5 = graph.mul %3, %4 : tensor<f32>
    %6 = graph.broadcast %3 shape = [2] : tensor<2xf32>
    %7 = graph.broadcast %6 shape = [5, 2] : tensor<5x2xf32>
    %8 = graph.reindex %7[i0, i1 mod 2] shape = [5, 6] : tensor<5x6xf32>
    %9 = graph.constant dense<0.0> : tensor<f32>
    %10 = graph.pad %8, %9 low = [0, 1] high = [0, 1] : tensor<5x8xf32>
    %11 = graph.slice %10 starts = [0, 0] steps = [1, 1] shape = [5, 6] : tensor<5x6xf32>
    %12 = graph.slice %10 starts = [0, 2] steps = [1, 1] shape = [5, 6] : tensor<5x6xf32>
    %13 = graph.sub %11, %12 : tensor<5x6xf32>
    %14 = graph.add %13, %8 : tensor<5x6xf32>
    func.return %5, %14 : tensor<f32>, tensor<5x6xf32>
  }
}
