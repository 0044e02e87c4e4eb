builtin.module {
  func.func @main(%0: tensor<19x19xi32>, %1: tensor<19x19xi32>) -> (tensor<19x19xi32>, tensor<19x19xi32>, tensor<19x19xi32>) attributes {treadle.inputs = ["x", "y"], treadle.outputs = ["a", "b", "c"]} {
    %2 = graph.reduce %0 add axes = [1] : tensor<19xi32>
    %3 = graph.constant dense<3> : tensor<i32>
    %4 = graph.mod %2, %3 : tensor<19xi32>
    %5 = graph.scatter %1, %0, %4 add axis = 0 in_bounds = true : tensor<19x19xi32>
    %6 = graph.slice %5 starts = [1, 0] steps = [1, 1] shape = [2, 2] : tensor<2x2xi32>
    %7 = graph.constant dense<5> : tensor<i32>
    %8 = graph.add %7, %6 : tensor<2x2xi32>
    %9 = graph.update_slice %1, %8 starts = [2, 1] steps = [-1, -1] : tensor<19x19xi32>
    func.return %9, %5, %1 : tensor<19x19xi32>, tensor<19x19xi32>, tensor<19x19xi32>
  }
}
