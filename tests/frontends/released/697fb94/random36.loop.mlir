builtin.module {
  func.func @main(%0: tensor<2x1xf32>, %1: tensor<f32>, %2: tensor<i1>, %3: tensor<2xui16>, %4: tensor<ui16>) -> (tensor<2x0xf32>, tensor<i1>, tensor<2xf32>, tensor<2xui16>, tensor<1xf32>) attributes {treadle.inputs = ["x0", "x1", "x2", "x3", "x4"], treadle.outputs = ["y0", "y1", "y2", "y3", "y4"]} {
    %5 = loop.launch @copy_0 : tensor<2x0xf32>
    %6 = loop.launch @fma_0 with %0 : tensor<2xf32>
    %7 = graph.if %2 reuses = [1] with %6 {
    ^bb0(%8: tensor<2xf32>):
      %9 = loop.launch @copy_2 : tensor<1xf32>
      %10 = graph.update_slice %8, %9 starts = [0] steps = [2] : tensor<2xf32>
      graph.yield %10
    } else {
    ^bb0(%11: tensor<2xf32>):
      graph.yield %11
    } : tensor<2xf32>
    %12 = loop.launch @rem_0 with %3, %4 : tensor<2xui16>
    %13 = loop.launch @mul_fma_0 with %0 : tensor<1xf32>
    %14 = loop.launch @copy_1 : tensor<i1>
    func.return %5, %14, %7, %12, %13 : tensor<2x0xf32>, tensor<i1>, tensor<2xf32>, tensor<2xui16>, tensor<1xf32>
  }
  func.func private @copy_0() -> tensor<2x0xf32> {
    %0 = loop.stage [i0: 2, i1: 0] {
      %1 = loop.constant 0.0 : f32
      loop.yield %1
    } : tensor<2x0xf32>
    func.return %0 : tensor<2x0xf32>
  }
  func.func private @fma_0(%0: tensor<2x1xf32>) -> tensor<2xf32> {
    %1 = loop.stage [i0: 2] {
      %2 = loop.load %0[i0, 0] : f32
      %3 = loop.constant -1.0 : f32
      %4 = loop.constant 0.0 : f32
      %5 = loop.fma %2, %3, %4 : f32
      loop.yield %5
    } : tensor<2xf32>
    func.return %1 : tensor<2xf32>
  }
  func.func private @rem_0(%0: tensor<2xui16>, %1: tensor<ui16>) -> tensor<2xui16> {
    %2 = loop.stage [i0: 2] {
      %3 = loop.load %0[i0] : ui16
      %4 = loop.load %1[] : ui16
      %5 = loop.rem %3, %4 : ui16
      loop.yield %5
    } : tensor<2xui16>
    func.return %2 : tensor<2xui16>
  }
  func.func private @mul_fma_0(%0: tensor<2x1xf32>) -> tensor<1xf32> {
    %1 = loop.stage [i0: 1] {
      %2 = loop.load %0[1, 0] : f32
      %3 = loop.load %0[0, 0] : f32
      %4 = loop.mul %3, %3 : f32
      %5 = loop.fma %2, %2, %4 : f32
      loop.yield %5
    } : tensor<1xf32>
    func.return %1 : tensor<1xf32>
  }
  func.func private @copy_1() -> tensor<i1> {
    %0 = loop.stage [] {
      %1 = loop.constant false : i1
      loop.yield %1
    } : tensor<i1>
    func.return %0 : tensor<i1>
  }
  func.func private @copy_2() -> tensor<1xf32> {
    %0 = loop.stage [i0: 1] {
      %1 = loop.constant 1.0 : f32
      loop.yield %1
    } : tensor<1xf32>
    func.return %0 : tensor<1xf32>
  }
}
