# Writes a C file that defines `const char SYMBOL[]`, the text of INPUT. Run with -DINPUT= -DOUTPUT= -DSYMBOL= -P.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
file(WRITE ${OUTPUT} "const char ${SYMBOL}[] = {${bytes} 0};\n")
