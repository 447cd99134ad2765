# The hub's Latin recogniser lacks most of the letters with a tone mark.
tesseract: [vie, Vietnamese]
