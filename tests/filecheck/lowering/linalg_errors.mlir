// RUN: treadle-opt %s --split-input-file --verify-diagnostics -p convert-linalg-to-loop

// expected-error @+1 {{only tensors of static shape can be imported, not tensor<?xf32>}}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.exp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %y: tensor<5xf32>) -> tensor<5xf32> {
  // expected-error @+1 {{dimension #0 to be 4, but found 5}}
  %0 = linalg.exp ins(%x : tensor<4xf32>) outs(%y : tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %first: tensor<f32>) -> tensor<f32> {
  %0 = linalg.reduce ins(%x : tensor<4xf32>) outs(%first : tensor<f32>) dimensions = [0]
    (%term: f32, %total: f32) {
      // expected-error @+1 {{vector.print: this op cannot be imported}}
      vector.print %term : f32
      %1 = arith.addf %term, %total : f32
      linalg.yield %1 : f32
    }
  return %0 : tensor<f32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    // expected-error @+1 {{math.erfc: this op cannot be imported}}
    %1 = math.erfc %a : f32
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %from: tensor<i32>) -> tensor<2xf32> {
  %number = tensor.extract %from[] : tensor<i32>
  %start = arith.index_cast %number : i32 to index
  // expected-error @+1 {{tensor.extract_slice: its offsets and sizes must not depend on data}}
  %0 = tensor.extract_slice %x[%start] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main() -> tensor<2xf32> {
  // expected-error @+1 {{a constant must be dense, with its elements in the file}}
  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %0 : tensor<2xf32>
}
