#ifndef TREADLE_STATUS_CODES
#define TREADLE_STATUS_CODES
enum treadle_status {
  TREADLE_OK = 0,
  TREADLE_BAD_SIZE = 1,        /* Negative, too large, or not one that the model accepts. */
  TREADLE_BAD_ARGUMENT = 2,    /* A null, misaligned or overlapping buffer; negative threads. */
  TREADLE_OUT_OF_BOUNDS = 3,   /* An index, or an input's value, is outside its range. */
  TREADLE_NO_MEMORY = 4,
  TREADLE_UNSUPPORTED_CPU = 5, /* The processor lacks instructions that the code uses. */
};
#endif
