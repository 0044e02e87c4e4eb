builtin.module {
  func.func @main(%0: tensor<1x8xf32>, %1: tensor<f32>, %2: tensor<f32>) -> (tensor<f32>, tensor<f32>) attributes {treadle.inputs = ["x0", "x1", "x2"], treadle.outputs = ["y0", "y1"]} {
    %3 = graph.constant dense<[0.0, 2.0, -0.0, 1.0, 1.0, 0.0, 1.0, 1.0]> : tensor<8xf32>
    %4 = loop.launch @dot_mul_0 with %0, %3 : tensor<f32>
    %5 = loop.launch @trunc_0 with %1 : tensor<f32>
    %6 = loop.launch @copy_0 with %5 : tensor<f32>
    %7 = loop.launch @mod_mul_sub_0 reuses = [0] with %6, %2 : tensor<f32>
    func.return %4, %7 : tensor<f32>, tensor<f32>
  }
  func.func private @dot_mul_0(%0: memref<?xf32>, %1: memref<?xf32>, %2: memref<?xf32>) {
    %3 = loop.constant 0.0 : vector<8xf32>
    %4 = loop.load %0[0] : vector<8xf32>
    %5 = loop.constant 0.5 : vector<8xf32>
    %6 = loop.mul %4, %5 : vector<8xf32>
    %7 = loop.load %1[0] : vector<8xf32>
    %8 = loop.fma %6, %7, %3 : vector<8xf32>
    %9 = loop.shuffle %8, %8 [0, 1, 2, 3] : vector<4xf32>
    %10 = loop.shuffle %8, %8 [4, 5, 6, 7] : vector<4xf32>
    %11 = loop.add %9, %10 : vector<4xf32>
    %12 = loop.shuffle %11, %11 [0, 1] : vector<2xf32>
    %13 = loop.shuffle %11, %11 [2, 3] : vector<2xf32>
    %14 = loop.add %12, %13 : vector<2xf32>
    %15 = loop.shuffle %14, %14 [0] : vector<1xf32>
    %16 = loop.shuffle %14, %14 [1] : vector<1xf32>
    %17 = loop.add %15, %16 : vector<1xf32>
    %18 = loop.extract %17 lane = 0 : f32
    loop.parallel t0 < 1 cycles = 3 {
      loop.store %18, %2[0]
      loop.yield
    }
    func.return
  }
  func.func private @trunc_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    %2 = loop.load %0[0] : f32
    %3 = loop.trunc %2 : f32
    loop.parallel t0 < 1 cycles = 5 {
      loop.store %3, %1[0]
      loop.yield
    }
    func.return
  }
  func.func private @mod_mul_sub_0(%0: memref<?xf32>, %1: memref<?xf32>, %2: memref<?xf32>) {
    %3 = loop.constant -1.0 : f32
    %4 = loop.load %1[0] : f32
    loop.parallel t0 < 1 cycles = 37 {
      %5 = loop.load %2[0] : f32
      %6 = loop.mul %5, %3 : f32
      %7 = loop.mod %6, %4 : f32
      %8 = loop.sub %7, %7 : f32
      loop.store %8, %2[0]
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xf32>, %1: memref<?xf32>) {
    loop.parallel t0 < 1 cycles = 2 {
      %2 = loop.load %0[t0] : f32
      loop.store %2, %1[0]
      loop.yield
    }
    func.return
  }
}
