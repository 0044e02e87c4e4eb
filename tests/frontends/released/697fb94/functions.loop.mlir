builtin.module {
  func.func @main(%0: tensor<3xf32>, %1: tensor<3xi32>) -> (tensor<153xf32>, tensor<33xi32>) attributes {treadle.inputs = ["x0", "x1"], treadle.outputs = ["y0", "y1"]} {
    %2 = loop.launch @pow_asinh_atanh_0 with %0 : tensor<153xf32>
    %3 = loop.launch @trunc_div_and_or_0 with %1 : tensor<33xi32>
    func.return %2, %3 : tensor<153xf32>, tensor<33xi32>
  }
  func.func private @pow_asinh_atanh_0(%0: tensor<3xf32>) -> tensor<153xf32> {
    %1 = loop.stage [i0: 153] vectorize = [i0] lanes = 16 {
      %2 = loop.holds 74 - i0 : i1
      %3 = loop.if %2 {
        %4 = loop.holds 35 - i0 : i1
        %5 = loop.if %4 {
          %6 = loop.holds 17 - i0 : i1
          %7 = loop.if %6 {
            %8 = loop.holds 8 - i0 : i1
            %9 = loop.if %8 {
              %10 = loop.holds 2 - i0 : i1
              %11 = loop.if %10 {
                %12 = loop.load %0[i0] : f32
                %13 = loop.load %0[2 - i0] : f32
                %14 = loop.add %12, %13 : f32
                loop.yield %14
              } else {
                %15 = loop.holds 5 - i0 : i1
                %16 = loop.if %15 {
                  %17 = loop.load %0[i0 - 3] : f32
                  %18 = loop.load %0[5 - i0] : f32
                  %19 = loop.sub %17, %18 : f32
                  loop.yield %19
                } else {
                  %20 = loop.load %0[i0 - 6] : f32
                  %21 = loop.load %0[8 - i0] : f32
                  %22 = loop.mul %20, %21 : f32
                  loop.yield %22
                } : f32
                loop.yield %16
              } : f32
              loop.yield %11
            } else {
              %23 = loop.holds 11 - i0 : i1
              %24 = loop.if %23 {
                %25 = loop.load %0[i0 - 9] : f32
                %26 = loop.load %0[11 - i0] : f32
                %27 = loop.div %25, %26 : f32
                loop.yield %27
              } else {
                %28 = loop.holds 14 - i0 : i1
                %29 = loop.if %28 {
                  %30 = loop.load %0[i0 - 12] : f32
                  %31 = loop.load %0[14 - i0] : f32
                  %32 = loop.fma %30, %31, %30 : f32
                  loop.yield %32
                } else {
                  %33 = loop.load %0[i0 - 15] : f32
                  %34 = loop.neg %33 : f32
                  loop.yield %34
                } : f32
                loop.yield %29
              } : f32
              loop.yield %24
            } : f32
            loop.yield %9
          } else {
            %35 = loop.holds 26 - i0 : i1
            %36 = loop.if %35 {
              %37 = loop.holds 20 - i0 : i1
              %38 = loop.if %37 {
                %39 = loop.load %0[i0 - 18] : f32
                %40 = loop.abs %39 : f32
                loop.yield %40
              } else {
                %41 = loop.holds 23 - i0 : i1
                %42 = loop.if %41 {
                  %43 = loop.load %0[i0 - 21] : f32
                  %44 = loop.sign %43 : f32
                  loop.yield %44
                } else {
                  %45 = loop.load %0[i0 - 24] : f32
                  %46 = loop.load %0[26 - i0] : f32
                  %47 = loop.max %45, %46 : f32
                  loop.yield %47
                } : f32
                loop.yield %42
              } : f32
              loop.yield %38
            } else {
              %48 = loop.holds 29 - i0 : i1
              %49 = loop.if %48 {
                %50 = loop.load %0[i0 - 27] : f32
                %51 = loop.load %0[29 - i0] : f32
                %52 = loop.min %50, %51 : f32
                loop.yield %52
              } else {
                %53 = loop.holds 32 - i0 : i1
                %54 = loop.if %53 {
                  %55 = loop.load %0[i0 - 30] : f32
                  %56 = loop.load %0[32 - i0] : f32
                  %57 = loop.floor_div %55, %56 : f32
                  loop.yield %57
                } else {
                  %58 = loop.load %0[i0 - 33] : f32
                  %59 = loop.load %0[35 - i0] : f32
                  %60 = loop.mod %58, %59 : f32
                  loop.yield %60
                } : f32
                loop.yield %54
              } : f32
              loop.yield %49
            } : f32
            loop.yield %36
          } : f32
          loop.yield %7
        } else {
          %61 = loop.holds 53 - i0 : i1
          %62 = loop.if %61 {
            %63 = loop.holds 44 - i0 : i1
            %64 = loop.if %63 {
              %65 = loop.holds 38 - i0 : i1
              %66 = loop.if %65 {
                %67 = loop.load %0[i0 - 36] : f32
                %68 = loop.load %0[38 - i0] : f32
                %69 = loop.rem %67, %68 : f32
                loop.yield %69
              } else {
                %70 = loop.holds 41 - i0 : i1
                %71 = loop.if %70 {
                  %72 = loop.load %0[i0 - 39] : f32
                  %73 = loop.load %0[41 - i0] : f32
                  %74 = loop.pow %72, %73 : f32
                  loop.yield %74
                } else {
                  %75 = loop.load %0[i0 - 42] : f32
                  %76 = loop.sqrt %75 : f32
                  loop.yield %76
                } : f32
                loop.yield %71
              } : f32
              loop.yield %66
            } else {
              %77 = loop.holds 47 - i0 : i1
              %78 = loop.if %77 {
                %79 = loop.load %0[i0 - 45] : f32
                %80 = loop.floor %79 : f32
                loop.yield %80
              } else {
                %81 = loop.holds 50 - i0 : i1
                %82 = loop.if %81 {
                  %83 = loop.load %0[i0 - 48] : f32
                  %84 = loop.ceil %83 : f32
                  loop.yield %84
                } else {
                  %85 = loop.load %0[i0 - 51] : f32
                  %86 = loop.round %85 : f32
                  loop.yield %86
                } : f32
                loop.yield %82
              } : f32
              loop.yield %78
            } : f32
            loop.yield %64
          } else {
            %87 = loop.holds 62 - i0 : i1
            %88 = loop.if %87 {
              %89 = loop.holds 56 - i0 : i1
              %90 = loop.if %89 {
                %91 = loop.load %0[i0 - 54] : f32
                %92 = loop.trunc %91 : f32
                loop.yield %92
              } else {
                %93 = loop.holds 59 - i0 : i1
                %94 = loop.if %93 {
                  %95 = loop.load %0[i0 - 57] : f32
                  %96 = loop.load %0[59 - i0] : f32
                  %97 = loop.copysign %95, %96 : f32
                  loop.yield %97
                } else {
                  %98 = loop.load %0[i0 - 60] : f32
                  %99 = loop.load %0[62 - i0] : f32
                  %100 = loop.nextafter %98, %99 : f32
                  loop.yield %100
                } : f32
                loop.yield %94
              } : f32
              loop.yield %90
            } else {
              %101 = loop.holds 68 - i0 : i1
              %102 = loop.if %101 {
                %103 = loop.holds 65 - i0 : i1
                %104 = loop.if %103 {
                  %105 = loop.load %0[i0 - 63] : f32
                  %106 = loop.load %0[65 - i0] : f32
                  %107 = loop.eq %105, %106 : i1
                  %108 = loop.cast %107 : f32
                  loop.yield %108
                } else {
                  %109 = loop.load %0[i0 - 66] : f32
                  %110 = loop.load %0[68 - i0] : f32
                  %111 = loop.ne %109, %110 : i1
                  %112 = loop.cast %111 : f32
                  loop.yield %112
                } : f32
                loop.yield %104
              } else {
                %113 = loop.holds 71 - i0 : i1
                %114 = loop.if %113 {
                  %115 = loop.load %0[i0 - 69] : f32
                  %116 = loop.load %0[71 - i0] : f32
                  %117 = loop.lt %115, %116 : i1
                  %118 = loop.cast %117 : f32
                  loop.yield %118
                } else {
                  %119 = loop.load %0[i0 - 72] : f32
                  %120 = loop.load %0[74 - i0] : f32
                  %121 = loop.le %119, %120 : i1
                  %122 = loop.cast %121 : f32
                  loop.yield %122
                } : f32
                loop.yield %114
              } : f32
              loop.yield %102
            } : f32
            loop.yield %88
          } : f32
          loop.yield %62
        } : f32
        loop.yield %5
      } else {
        %123 = loop.holds 113 - i0 : i1
        %124 = loop.if %123 {
          %125 = loop.holds 92 - i0 : i1
          %126 = loop.if %125 {
            %127 = loop.holds 83 - i0 : i1
            %128 = loop.if %127 {
              %129 = loop.holds 77 - i0 : i1
              %130 = loop.if %129 {
                %131 = loop.load %0[i0 - 75] : f32
                %132 = loop.load %0[77 - i0] : f32
                %133 = loop.gt %131, %132 : i1
                %134 = loop.cast %133 : f32
                loop.yield %134
              } else {
                %135 = loop.holds 80 - i0 : i1
                %136 = loop.if %135 {
                  %137 = loop.load %0[i0 - 78] : f32
                  %138 = loop.load %0[80 - i0] : f32
                  %139 = loop.ge %137, %138 : i1
                  %140 = loop.cast %139 : f32
                  loop.yield %140
                } else {
                  %141 = loop.load %0[i0 - 81] : f32
                  %142 = loop.constant 0.5 : f32
                  %143 = loop.gt %141, %142 : i1
                  %144 = loop.constant 0.0 : f32
                  %145 = loop.select %143, %141, %144 : f32
                  loop.yield %145
                } : f32
                loop.yield %136
              } : f32
              loop.yield %130
            } else {
              %146 = loop.holds 86 - i0 : i1
              %147 = loop.if %146 {
                %148 = loop.load %0[i0 - 84] : f32
                %149 = loop.exp %148 : f32
                loop.yield %149
              } else {
                %150 = loop.holds 89 - i0 : i1
                %151 = loop.if %150 {
                  %152 = loop.load %0[i0 - 87] : f32
                  %153 = loop.exp2 %152 : f32
                  loop.yield %153
                } else {
                  %154 = loop.load %0[i0 - 90] : f32
                  %155 = loop.expm1 %154 : f32
                  loop.yield %155
                } : f32
                loop.yield %151
              } : f32
              loop.yield %147
            } : f32
            loop.yield %128
          } else {
            %156 = loop.holds 101 - i0 : i1
            %157 = loop.if %156 {
              %158 = loop.holds 95 - i0 : i1
              %159 = loop.if %158 {
                %160 = loop.load %0[i0 - 93] : f32
                %161 = loop.log %160 : f32
                loop.yield %161
              } else {
                %162 = loop.holds 98 - i0 : i1
                %163 = loop.if %162 {
                  %164 = loop.load %0[i0 - 96] : f32
                  %165 = loop.log2 %164 : f32
                  loop.yield %165
                } else {
                  %166 = loop.load %0[i0 - 99] : f32
                  %167 = loop.log10 %166 : f32
                  loop.yield %167
                } : f32
                loop.yield %163
              } : f32
              loop.yield %159
            } else {
              %168 = loop.holds 107 - i0 : i1
              %169 = loop.if %168 {
                %170 = loop.holds 104 - i0 : i1
                %171 = loop.if %170 {
                  %172 = loop.load %0[i0 - 102] : f32
                  %173 = loop.log1p %172 : f32
                  loop.yield %173
                } else {
                  %174 = loop.load %0[i0 - 105] : f32
                  %175 = loop.sin %174 : f32
                  loop.yield %175
                } : f32
                loop.yield %171
              } else {
                %176 = loop.holds 110 - i0 : i1
                %177 = loop.if %176 {
                  %178 = loop.load %0[i0 - 108] : f32
                  %179 = loop.cos %178 : f32
                  loop.yield %179
                } else {
                  %180 = loop.load %0[i0 - 111] : f32
                  %181 = loop.tan %180 : f32
                  loop.yield %181
                } : f32
                loop.yield %177
              } : f32
              loop.yield %169
            } : f32
            loop.yield %157
          } : f32
          loop.yield %126
        } else {
          %182 = loop.holds 131 - i0 : i1
          %183 = loop.if %182 {
            %184 = loop.holds 122 - i0 : i1
            %185 = loop.if %184 {
              %186 = loop.holds 116 - i0 : i1
              %187 = loop.if %186 {
                %188 = loop.load %0[i0 - 114] : f32
                %189 = loop.asin %188 : f32
                loop.yield %189
              } else {
                %190 = loop.holds 119 - i0 : i1
                %191 = loop.if %190 {
                  %192 = loop.load %0[i0 - 117] : f32
                  %193 = loop.acos %192 : f32
                  loop.yield %193
                } else {
                  %194 = loop.load %0[i0 - 120] : f32
                  %195 = loop.atan %194 : f32
                  loop.yield %195
                } : f32
                loop.yield %191
              } : f32
              loop.yield %187
            } else {
              %196 = loop.holds 125 - i0 : i1
              %197 = loop.if %196 {
                %198 = loop.load %0[i0 - 123] : f32
                %199 = loop.load %0[125 - i0] : f32
                %200 = loop.atan2 %198, %199 : f32
                loop.yield %200
              } else {
                %201 = loop.holds 128 - i0 : i1
                %202 = loop.if %201 {
                  %203 = loop.load %0[i0 - 126] : f32
                  %204 = loop.sinh %203 : f32
                  loop.yield %204
                } else {
                  %205 = loop.load %0[i0 - 129] : f32
                  %206 = loop.cosh %205 : f32
                  loop.yield %206
                } : f32
                loop.yield %202
              } : f32
              loop.yield %197
            } : f32
            loop.yield %185
          } else {
            %207 = loop.holds 140 - i0 : i1
            %208 = loop.if %207 {
              %209 = loop.holds 134 - i0 : i1
              %210 = loop.if %209 {
                %211 = loop.load %0[i0 - 132] : f32
                %212 = loop.tanh %211 : f32
                loop.yield %212
              } else {
                %213 = loop.holds 137 - i0 : i1
                %214 = loop.if %213 {
                  %215 = loop.load %0[i0 - 135] : f32
                  %216 = loop.asinh %215 : f32
                  loop.yield %216
                } else {
                  %217 = loop.load %0[i0 - 138] : f32
                  %218 = loop.constant 1.0 : f32
                  %219 = loop.add %217, %218 : f32
                  %220 = loop.acosh %219 : f32
                  loop.yield %220
                } : f32
                loop.yield %214
              } : f32
              loop.yield %210
            } else {
              %221 = loop.holds 146 - i0 : i1
              %222 = loop.if %221 {
                %223 = loop.holds 143 - i0 : i1
                %224 = loop.if %223 {
                  %225 = loop.load %0[i0 - 141] : f32
                  %226 = loop.atanh %225 : f32
                  loop.yield %226
                } else {
                  %227 = loop.load %0[i0 - 144] : f32
                  %228 = loop.erf %227 : f32
                  loop.yield %228
                } : f32
                loop.yield %224
              } else {
                %229 = loop.holds 149 - i0 : i1
                %230 = loop.if %229 {
                  %231 = loop.load %0[i0 - 147] : f32
                  %232 = loop.cbrt %231 : f32
                  loop.yield %232
                } else {
                  %233 = loop.load %0[i0 - 150] : f32
                  %234 = loop.load %0[152 - i0] : f32
                  %235 = loop.hypot %233, %234 : f32
                  loop.yield %235
                } : f32
                loop.yield %230
              } : f32
              loop.yield %222
            } : f32
            loop.yield %208
          } : f32
          loop.yield %183
        } : f32
        loop.yield %124
      } : f32
      loop.yield %3
    } : tensor<153xf32>
    func.return %1 : tensor<153xf32>
  }
  func.func private @trunc_div_and_or_0(%0: tensor<3xi32>) -> tensor<33xi32> {
    %1 = loop.stage [i0: 33] vectorize = [i0] lanes = 16 {
      %2 = loop.holds 14 - i0 : i1
      %3 = loop.if %2 {
        %4 = loop.holds 5 - i0 : i1
        %5 = loop.if %4 {
          %6 = loop.holds 2 - i0 : i1
          %7 = loop.if %6 {
            %8 = loop.load %0[i0] : i32
            %9 = loop.load %0[2 - i0] : i32
            %10 = loop.trunc_div %8, %9 : i32
            loop.yield %10
          } else {
            %11 = loop.load %0[i0 - 3] : i32
            %12 = loop.load %0[5 - i0] : i32
            %13 = loop.and %11, %12 : i32
            loop.yield %13
          } : i32
          loop.yield %7
        } else {
          %14 = loop.holds 8 - i0 : i1
          %15 = loop.if %14 {
            %16 = loop.load %0[i0 - 6] : i32
            %17 = loop.load %0[8 - i0] : i32
            %18 = loop.or %16, %17 : i32
            loop.yield %18
          } else {
            %19 = loop.holds 11 - i0 : i1
            %20 = loop.if %19 {
              %21 = loop.load %0[i0 - 9] : i32
              %22 = loop.load %0[11 - i0] : i32
              %23 = loop.xor %21, %22 : i32
              loop.yield %23
            } else {
              %24 = loop.load %0[i0 - 12] : i32
              %25 = loop.not %24 : i32
              loop.yield %25
            } : i32
            loop.yield %20
          } : i32
          loop.yield %15
        } : i32
        loop.yield %5
      } else {
        %26 = loop.holds 23 - i0 : i1
        %27 = loop.if %26 {
          %28 = loop.holds 17 - i0 : i1
          %29 = loop.if %28 {
            %30 = loop.load %0[i0 - 15] : i32
            %31 = loop.load %0[17 - i0] : i32
            %32 = loop.shl %30, %31 : i32
            loop.yield %32
          } else {
            %33 = loop.holds 20 - i0 : i1
            %34 = loop.if %33 {
              %35 = loop.load %0[i0 - 18] : i32
              %36 = loop.load %0[20 - i0] : i32
              %37 = loop.shr %35, %36 : i32
              loop.yield %37
            } else {
              %38 = loop.load %0[i0 - 21] : i32
              %39 = loop.load %0[23 - i0] : i32
              %40 = loop.dot2 %38, %39 : i32
              loop.yield %40
            } : i32
            loop.yield %34
          } : i32
          loop.yield %29
        } else {
          %41 = loop.holds 26 - i0 : i1
          %42 = loop.if %41 {
            %43 = loop.load %0[i0 - 24] : i32
            %44 = loop.load %0[26 - i0] : i32
            %45 = loop.dot4 %43, %44 : i32
            loop.yield %45
          } else {
            %46 = loop.holds 29 - i0 : i1
            %47 = loop.if %46 {
              %48 = loop.load %0[i0 - 27] : i32
              %49 = loop.load %0[29 - i0] : i32
              %50 = loop.dot4u %48, %49 : i32
              loop.yield %50
            } else {
              %51 = loop.load %0[i0 - 30] : i32
              %52 = loop.load %0[32 - i0] : i32
              %53 = loop.dot4n %51, %52 : i32
              loop.yield %53
            } : i32
            loop.yield %47
          } : i32
          loop.yield %42
        } : i32
        loop.yield %27
      } : i32
      loop.yield %3
    } : tensor<33xi32>
    func.return %1 : tensor<33xi32>
  }
}
