// From codes in any layout to rows of 32-bit words.

// Copies a window of the matrix, walking it in the order in which it lies in memory.
template <typename Word>
HWY_INLINE void gather_each(const Matrix& matrix, std::int64_t first_row, std::int64_t first_column,
                            std::uint32_t* HWY_RESTRICT codes, std::int64_t pitch) {
  const auto [data, format, rows, columns, row_stride, column_stride] = matrix;
  if (column_stride == 1) {
    for (std::int64_t i = first_row; i < rows; ++i) {
      // The next window lies just to the right, and its rows are too far apart for the processor to see that.
      const std::byte* next = data + (i * row_stride + columns) * std::int64_t{sizeof(Word)};
      for (std::size_t at = 0; at < columns * sizeof(Word); at += 64) __builtin_prefetch(next + at, 0, 2);
      for (std::int64_t j = first_column; j < columns; ++j)
        codes[i * pitch + j] = load_word<Word>(data, i * row_stride + j);
    }
    return;
  }
  for (std::int64_t j = first_column; j < columns; ++j) {
    for (std::int64_t i = first_row; i < rows; ++i)
      codes[i * pitch + j] = load_word<Word>(data, i * row_stride + j * column_stride);
  }
}

// Transposes one vector's worth of columns, each of which is contiguous, in pieces of 16 bytes.
template <typename Word>
HWY_INLINE void gather_columns(const std::byte* data, std::int64_t column_bytes, int pieces,
                               std::uint32_t* HWY_RESTRICT codes, std::int64_t pitch) {
  constexpr int in_word = 4 / sizeof(Word);
  HWY_ALIGN std::uint32_t staged[tile_depth / 4][4][lanes];
  for (int column = 0; column < lanes; ++column) {
    for (int piece = 0; piece < pieces; ++piece)
      std::memcpy(&staged[piece][column % 4][column / 4 * 4], data + column * column_bytes + 16 * piece, 16);
  }
  for (int piece = 0; piece < pieces; ++piece) {
    const auto zipped = [&](int first, bool upper) HWY_ATTR {
      const Words x = hn::Load(words, staged[piece][first]);
      const Words y = hn::Load(words, staged[piece][first + 2]);
      return upper ? hn::InterleaveUpper(words, x, y) : hn::InterleaveLower(words, x, y);
    };
#pragma GCC unroll 4
    for (int word = 0; word < 4; ++word) {
      const Words x = zipped(0, word >= 2);
      const Words y = zipped(1, word >= 2);
      const Words row = word % 2 == 1 ? hn::InterleaveUpper(words, x, y) : hn::InterleaveLower(words, x, y);
#pragma GCC unroll 4
      for (int i = 0; i < in_word; ++i) {
        hn::StoreU(
            hn::And(hn::ShiftRightSame(row, 32 / in_word * i), splat(std::numeric_limits<Word>::max())),
            words, codes + ((4 * piece + word) * in_word + i) * pitch);
      }
    }
  }
}

template <typename Word>
HWY_INLINE void gather_words(const Matrix& matrix, std::uint32_t* codes, std::int64_t pitch) {
  constexpr int in_piece = 16 / sizeof(Word);
  const bool by_columns = matrix.row_stride == 1 && matrix.column_stride != 1 && matrix.rows >= in_piece;
  Matrix done = matrix;
  done.columns = by_columns ? matrix.columns / lanes * lanes : 0;
  const std::int64_t column_bytes = matrix.column_stride * std::int64_t{sizeof(Word)};
  for (std::int64_t column = 0; column < done.columns; column += lanes)
    gather_columns<Word>(matrix.data + column * column_bytes, column_bytes,
                         static_cast<int>(matrix.rows / in_piece), codes + column, pitch);
  if (by_columns) gather_each<Word>(done, matrix.rows / in_piece * in_piece, 0, codes, pitch);
  gather_each<Word>(matrix, 0, done.columns, codes, pitch);
}

// Pads with zeros to `rows` of `pitch`.
void gather(const Matrix& matrix, std::uint32_t* codes, int rows, int pitch) {
  if (matrix.rows < rows || matrix.columns < pitch) std::fill_n(codes, rows * pitch, 0);
  switch (matrix.format.bytes()) {
    case 1: gather_words<std::uint8_t>(matrix, codes, pitch); break;
    case 2: gather_words<std::uint16_t>(matrix, codes, pitch); break;
    default: gather_words<std::uint32_t>(matrix, codes, pitch); break;
  }
}
