"builtin.module"() ({
  "func.func"() <{sym_name = "main", function_type = (tensor<4x4xf32>, tensor<1x1x2xi32>, tensor<i1>) -> tensor<4x4xf32>}> ({
  ^bb0(%x: tensor<4x4xf32>, %i: tensor<1x1x2xi32>, %c: tensor<i1>):
    %y = "graph.gelu"(%x) <{approximate = #treadle.flag<true>}> : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %z = "graph.conv"(%i, %i) <{groups = #treadle.int<1>, exact_int8 = #treadle.flag<true>, strides = #treadle.ints<[1]>, dilations = #treadle.ints<[1]>}> : (tensor<1x1x2xi32>, tensor<1x1x2xi32>) -> tensor<1x1x1xi32>
    %s = "loop.stage"() <{axes = #treadle.axes<[i0: 4, i1: 4]>, collapse = #treadle.words<[i0, i1]>}> ({
      %r = "loop.reduce"() <{reducer = #treadle.word<add>, axes = #treadle.axes<[r0: 4, r1: 4]>, collapse = #treadle.words<[r0, r1]>}> ({
        %v = "loop.load"(%x) <{index = #treadle.indices<[r0, r1]>}> : (tensor<4x4xf32>) -> f32
        "loop.yield"(%v) : (f32) -> ()
      }) : () -> f32
      "loop.yield"(%r) : (f32) -> ()
    }) : () -> tensor<4x4xf32>
    "func.return"(%s) : (tensor<4x4xf32>) -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "store", function_type = (memref<?xf32>) -> (), sym_visibility = "private"}> ({
  ^bb0(%m: memref<?xf32>):
    "loop.parallel"() <{variable = #treadle.word<t0>, extent = #treadle.index<1>, cycles = #treadle.index<1>}> ({
      %v = "loop.constant"() <{number = #treadle.number<1.0>}> : () -> vector<16xf32>
      "loop.prefetch"(%m) <{index = #treadle.indices<[16]>, level = #treadle.int<1>, write = #treadle.flag<true>}> : (memref<?xf32>) -> ()
      "loop.store"(%v, %m) <{index = #treadle.indices<[0]>, stream = #treadle.flag<true>}> : (vector<16xf32>, memref<?xf32>) -> ()
      "loop.yield"() : () -> ()
    }) : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()
