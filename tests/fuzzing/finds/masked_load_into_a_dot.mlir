// settings: {"sizes": {}}
// LLVM 22 would fold a masked load into an instruction that reads all of its lanes.
builtin.module {
  func.func @main(%0: tensor<34xi32>, %1: tensor<i32>, %2: tensor<34xi32>) -> tensor<7x36xi32> attributes {treadle.inputs = ["x3", "x4", "x0"]} {
    %3 = graph.dot2 %2, %0 : tensor<34xi32>
    %4 = graph.broadcast %3 shape = [5, 34] : tensor<5x34xi32>
    %5 = graph.constant dense<-514107684> : tensor<i32>
    %6 = graph.pad %4, %5 low = [0, 1] high = [0, 0] : tensor<5x35xi32>
    %7 = graph.pad %6, %1 low = [1, 0] high = [1, 1] : tensor<7x36xi32>
    func.return %7 : tensor<7x36xi32>
  }
}
