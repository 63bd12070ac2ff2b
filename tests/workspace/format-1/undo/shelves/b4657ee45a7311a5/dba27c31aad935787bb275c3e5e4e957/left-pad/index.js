pad
