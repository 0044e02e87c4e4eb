builtin.module {
  func.func @main(%0: tensor<7x17xf32>, %1: tensor<17x16xf32>) -> (tensor<f32>, tensor<7x16xf32>) attributes {treadle.inputs = ["x0", "x1"], treadle.outputs = ["y0", "y1"]} {
    %2 = graph.neg %0 : tensor<7x17xf32>
    %3 = graph.matmul %2, %1 : tensor<7x16xf32>
    %4 = graph.constant dense<[-0.29452497, 1.0241852, -0.55818343, -1.3680383, -2.2960002, -0.8519381, 0.7864793, 1.0674484, 0.09046365, 0.9122481, -0.83081883, 2.56441, 0.26142648, -0.45347965, 1.0459933, -0.19833311]> : tensor<16xf32>
    %5 = graph.add %3, %4 : tensor<7x16xf32>
    %6 = graph.constant dense<[0.5489032, 2.2969987, -1.1850165, -0.37623227, -0.22273383, 0.124980465, 2.9393423, 1.4421794, 2.053875, -3.8116298, 0.83954453, 0.5099216, 0.91136634, 0.12452876, -0.91153455, 1.1774842]> : tensor<16xf32>
    %7 = graph.constant dense<[-0.20084912, 0.08811917, -0.8112886, -0.2151106, 0.89620227, 1.3320111, 0.039880287, 0.22053054, -0.21486363, 1.4406531, -0.5689972, -0.3555608, 0.24965766, -0.5626075, 0.5301468, 2.579068]> : tensor<16xf32>
    %8 = graph.constant dense<[0.07530709, 2.319965, 1.5062758, 0.37534598, 1.1544957, 2.294395, -1.1749083, 1.1802073, 1.9933434, -1.004745, 2.1502154, 1.1183499, -1.1050059, 0.8139936, -2.0275362, -1.7379432]> : tensor<16xf32>
    %9 = graph.constant dense<[-2.1746886, 0.49135488, -0.4783827, -1.064435, -0.72247356, -0.05917682, -0.4401367, -0.69350594, 0.3001893, -1.3829468, -0.7625956, 1.8063263, 0.5798781, -2.6769578, 2.3961632, -1.2370529]> : tensor<16xf32>
    %10 = graph.abs %9 : tensor<16xf32>
    %11 = graph.batch_norm %5, %6, %7, %8, %10 epsilon = 0.1 : tensor<7x16xf32>
    %12 = graph.abs %11 : tensor<7x16xf32>
    %13 = graph.slice %11 starts = [2, 0] steps = [-1, 1] shape = [1, 16] : tensor<1x16xf32>
    %14 = graph.constant dense<0> : tensor<i32>
    %15 = graph.gather %13, %14 axis = 1 : tensor<1xf32>
    %16 = graph.reduce %15 max axes = [0] : tensor<f32>
    %17 = graph.iota size = 16 : tensor<16xi64>
    %18 = graph.constant dense<1> : tensor<i64>
    %19 = graph.mul %17, %18 : tensor<16xi64>
    %20 = graph.constant dense<16> : tensor<i64>
    %21 = graph.add %19, %20 : tensor<16xi64>
    %22 = graph.constant dense<5> : tensor<i64>
    %23 = graph.min %21, %22 : tensor<16xi64>
    %24 = graph.cast %23 to = f32 : tensor<16xf32>
    %25 = graph.add %12, %24 : tensor<7x16xf32>
    func.return %16, %25 : tensor<f32>, tensor<7x16xf32>
  }
}
