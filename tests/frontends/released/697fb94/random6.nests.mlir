builtin.module {
  func.func @main(%0: tensor<3x1x1xi64>, %1: tensor<1xi64>, %2: tensor<i64>, %3: tensor<8x1xui8>, %4: tensor<i8>, %5: tensor<3x5x8xi32>) -> (tensor<?x1x1xi64, #treadle.dims<min(3, _size0)>>, tensor<3x1x8xi32>, tensor<3x10x8xi32>) attributes {treadle.inputs = ["x0", "x1", "x2", "x3", "x4", "x5"], treadle.outputs = ["y0", "y1", "y2"], treadle.ranges = {x1 = [-2415283118359038993 : i64, -2415283118359038993 : i64], x2 = [0 : i64, 0 : i64], x5 = [-2124663806 : i64, 2093961444 : i64]}, treadle.hints = #treadle.axes<[_size0: 2, _index1: 1]>} {
    %6 = graph.constant dense<1> : tensor<i64>
    graph.bind_size %6 _size0 limit = 3
    graph.bind_index %2 _index1 limit = 1
    %7 = graph.constant dense<[-6, 3, -1, 3, 5, -3, 3, 3]> : tensor<8xi32>
    %8, %9 = loop.launch @dot_mul_sub_0 with %0, %1, %4, %3, %7 : tensor<?x1x1xi64, #treadle.dims<min(3, _size0)>>, tensor<3x1x8xi32>
    %10 = loop.launch @copy_0 with %5 : tensor<3x10x8xi32>
    func.return %8, %9, %10 : tensor<?x1x1xi64, #treadle.dims<min(3, _size0)>>, tensor<3x1x8xi32>, tensor<3x10x8xi32>
  }
  func.func private @dot_mul_sub_0(%0: memref<?xi64>, %1: memref<?xi64>, %2: memref<?xi8>, %3: memref<?xui8>, %4: memref<?xi32>, %5: memref<?xi64>, %6: memref<?xi32>) {
    %7 = loop.alloc 11 : memref<?xi64>
    %8 = loop.alloc 19 : memref<?xi32>
    %9 = loop.alloc 17 : memref<?xi32>
    %10 = loop.load %0[0] : vector<3xi64>
    %11 = loop.load %1[0] : i64
    %12 = loop.vector %11 : vector<3xi64>
    %13 = loop.mul %10, %12 : vector<3xi64>
    %14 = loop.constant 0 : i64
    %15 = loop.sub %14, %14 : i64
    %16 = loop.vector %15 : vector<3xi64>
    %17 = loop.load %2[0] : i8
    %18 = loop.cast %17 : i32
    %19 = loop.constant 0 : vector<8xi32>
    %20 = loop.load %3[0] : vector<8xui8>
    %21 = loop.cast %20 : vector<8xi32>
    %22 = loop.load %4[0] : vector<8xi32>
    loop.parallel t0 < 1 cycles = min(3, _size0) * 3 + 32 {
      loop.store %13, %7[0]
      loop.for i0 < min(3, _size0) {
        %23 = loop.load %7[i0] : i64
        loop.store %23, %5[i0]
        loop.yield
      }
      %24 = loop.load %7[0] : vector<4xi64>
      %25 = loop.shuffle %24, %24 [0, 1, 2] : vector<3xi64>
      %26 = loop.add %16, %25 : vector<3xi64>
      %27 = loop.cast %26 : vector<3xi8>
      %28 = loop.cast %27 : vector<3xi32>
      loop.store %28, %8[0]
      loop.store %18, %9[0]
      %29 = loop.load %9[0] : i32
      %30 = loop.vector %29 : vector<8xi32>
      %31 = loop.sub %21, %30 : vector<8xi32>
      loop.for i0 < 3 {
        %32 = loop.load %8[i0] : i32
        %33 = loop.vector %32 : vector<8xi32>
        %34 = loop.mul %33, %31 : vector<8xi32>
        %35 = loop.add %34, %19 : vector<8xi32>
        %36 = loop.add %35, %22 : vector<8xi32>
        loop.store %36, %6[i0 * 8]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
  func.func private @copy_0(%0: memref<?xi32>, %1: memref<?xi32>) {
    %2 = loop.holds -(lane floordiv 8) : vector<32xi1>
    %3 = loop.not %2 : vector<32xi1>
    loop.parallel t0 < 1 cycles = 101 {
      loop.for i0 < 3 {
        %4 = loop.load %0[i0 * 40] : vector<32xi32>
        loop.store %4, %1[i0 * 80]
        %5 = loop.load %0[i0 * 40 + 32] with %2 : vector<32xi32>
        %6 = loop.load %0[i0 * 40 - 8] with %3 : vector<32xi32>
        %7 = loop.select %2, %5, %6 : vector<32xi32>
        loop.store %7, %1[i0 * 80 + 32]
        %8 = loop.load %0[i0 * 40 + 24] : vector<16xi32>
        loop.store %8, %1[i0 * 80 + 64]
        loop.yield
      }
      loop.yield
    }
    func.return
  }
}
