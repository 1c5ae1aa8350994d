"""What other programs put on the wire, turned into messages. No I/O."""
