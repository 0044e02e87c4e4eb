#matrix = affine_map<(i, j) -> (i, j)>
#transposed = affine_map<(i, j) -> (j, i)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#scalar = affine_map<(i, j) -> ()>

func.func @main(%x: tensor<5x19xi32>, %y: tensor<19x5xi32>, %rows: tensor<5xi32>,
                %columns: tensor<19xi32>, %first: tensor<i32>)
    -> (tensor<19x5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<19xi32>, tensor<5xi32>,
        tensor<5x19xi32>) {
  // An exclusive prefix sum of each row, beside the row's total.
  %scan:2 = linalg.generic
      {indexing_maps = [#matrix, #transposed, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<5x19xi32>) outs(%y, %rows : tensor<19x5xi32>, tensor<5xi32>) {
  ^bb0(%term: i32, %old: i32, %total: i32):
    %sum = arith.addi %total, %term : i32
    %prefix = arith.subi %total, %old : i32
    linalg.yield %prefix, %sum : i32, i32
  } -> (tensor<19x5xi32>, tensor<5xi32>)

  // It looks like an argmax, but the maximum is over columns and the index is kept by row.
  %crossed:2 = linalg.generic
      {indexing_maps = [#matrix, #row, #column], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<5x19xi32>) outs(%rows, %columns : tensor<5xi32>, tensor<19xi32>) {
  ^bb0(%term: i32, %index: i32, %best: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %is_greater = arith.cmpi sgt, %term, %best : i32
    %next_best = arith.select %is_greater, %term, %best : i32
    %next_index = arith.select %is_greater, %here, %index : i32
    linalg.yield %next_index, %next_best : i32, i32
  } -> (tensor<5xi32>, tensor<19xi32>)

  // The running minimum at the end of each row.
  %nested:2 = linalg.generic
      {indexing_maps = [#matrix, #row, #scalar], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<5x19xi32>) outs(%rows, %first : tensor<5xi32>, tensor<i32>) {
  ^bb0(%term: i32, %unused: i32, %minimum: i32):
    %next = arith.minsi %minimum, %term : i32
    linalg.yield %next, %next : i32, i32
  } -> (tensor<5xi32>, tensor<i32>)

  // A term that reads an output which no loop reduces.
  %mixed:2 = linalg.generic
      {indexing_maps = [#matrix, #row], iterator_types = ["parallel", "reduction"]}
      outs(%x, %rows : tensor<5x19xi32>, tensor<5xi32>) {
  ^bb0(%element: i32, %total: i32):
    %sum = arith.addi %total, %element : i32
    %product = arith.muli %total, %element : i32
    linalg.yield %product, %sum : i32, i32
  } -> (tensor<5x19xi32>, tensor<5xi32>)

  return %scan#0, %scan#1, %crossed#0, %crossed#1, %nested#0, %mixed#0
      : tensor<19x5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<19xi32>, tensor<5xi32>,
        tensor<5x19xi32>
}
