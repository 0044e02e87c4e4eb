builtin.module {
  func.func @main(%0: tensor<1x8x4x4xui8>) -> (tensor<8x8xi32>, tensor<1x4x4x4xi32>) attributes {treadle.inputs = ["x0"], treadle.outputs = ["y0", "y1"]} {
    %1 = graph.cast %0 to = i32 : tensor<1x8x4x4xi32>
    %2 = graph.reshape %1 shape = [8, 16] : tensor<8x16xi32>
    %3 = graph.slice %2 starts = [0, 0] steps = [1, 1] shape = [8, 4] : tensor<8x4xi32>
    %4 = graph.constant dense<255> : tensor<i32>
    %5 = graph.and %3, %4 : tensor<8x4xi32>
    %6 = graph.slice %2 starts = [0, 4] steps = [1, 1] shape = [8, 4] : tensor<8x4xi32>
    %7 = graph.and %6, %4 : tensor<8x4xi32>
    %8 = graph.constant dense<8> : tensor<i32>
    %9 = graph.shl %7, %8 : tensor<8x4xi32>
    %10 = graph.or %5, %9 : tensor<8x4xi32>
    %11 = graph.slice %2 starts = [0, 8] steps = [1, 1] shape = [8, 4] : tensor<8x4xi32>
    %12 = graph.and %11, %4 : tensor<8x4xi32>
    %13 = graph.constant dense<16> : tensor<i32>
    %14 = graph.shl %12, %13 : tensor<8x4xi32>
    %15 = graph.or %10, %14 : tensor<8x4xi32>
    %16 = graph.slice %2 starts = [0, 12] steps = [1, 1] shape = [8, 4] : tensor<8x4xi32>
    %17 = graph.constant dense<24> : tensor<i32>
    %18 = graph.shl %16, %17 : tensor<8x4xi32>
    %19 = graph.or %15, %18 : tensor<8x4xi32>
    %20 = graph.constant dense<[[604687133, 717566235, 238095583, -134621689, 298914844, -320546618, -926469152, 792406509], [51564851, -838207035, -604516915, 942540777, 603267636, -652861188, -149359399, -321978897], [752750096, 620637698, -519713828, -768221497, 892588054, -268173771, -873806817, 299161821], [755825348, -350232370, 336525086, 690031884, 338697986, -417592300, 539173633, 169079274]]> : tensor<4x8xi32>
    %21 = graph.matmul %19, %20 dot = dot4n : tensor<8x8xi32>
    %22 = graph.slice %1 starts = [0, 0, 0, 0] steps = [1, 1, 1, 1] shape = [1, 2, 4, 4] : tensor<1x2x4x4xi32>
    %23 = graph.and %22, %4 : tensor<1x2x4x4xi32>
    %24 = graph.slice %1 starts = [0, 2, 0, 0] steps = [1, 1, 1, 1] shape = [1, 2, 4, 4] : tensor<1x2x4x4xi32>
    %25 = graph.and %24, %4 : tensor<1x2x4x4xi32>
    %26 = graph.shl %25, %8 : tensor<1x2x4x4xi32>
    %27 = graph.or %23, %26 : tensor<1x2x4x4xi32>
    %28 = graph.slice %1 starts = [0, 4, 0, 0] steps = [1, 1, 1, 1] shape = [1, 2, 4, 4] : tensor<1x2x4x4xi32>
    %29 = graph.and %28, %4 : tensor<1x2x4x4xi32>
    %30 = graph.shl %29, %13 : tensor<1x2x4x4xi32>
    %31 = graph.or %27, %30 : tensor<1x2x4x4xi32>
    %32 = graph.slice %1 starts = [0, 6, 0, 0] steps = [1, 1, 1, 1] shape = [1, 2, 4, 4] : tensor<1x2x4x4xi32>
    %33 = graph.shl %32, %17 : tensor<1x2x4x4xi32>
    %34 = graph.or %31, %33 : tensor<1x2x4x4xi32>
    %35 = graph.constant dense<[[[[-653969448]], [[635818478]]], [[[398786792]], [[825159146]]], [[[539572490]], [[585355528]]], [[[-969411876]], [[988886001]]]]> : tensor<4x2x1x1xi32>
    %36 = graph.conv %34, %35 strides = [1, 1] dilations = [1, 1] dot = dot4n groups = 1 : tensor<1x4x4x4xi32>
    func.return %21, %36 : tensor<8x8xi32>, tensor<1x4x4x4xi32>
  }
}
