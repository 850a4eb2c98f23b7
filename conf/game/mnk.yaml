name: mnk
