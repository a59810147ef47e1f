"""The `Game` protocol, and board games. Listing them does not import numba."""

GAMES = {
    "tic-tac-toe": "brainyard.games.in_a_row:TicTacToe",
    "connect-four": "brainyard.games.in_a_row:ConnectFour",
    "breakthrough": "brainyard.games.breakthrough:Breakthrough",
    "gomoku": "brainyard.games.in_a_row:Gomoku",
    "pig": "brainyard.games.pig:Pig",
    "2048": "brainyard.games.twenty48:Twenty48",
    "leduc-poker": "brainyard.games.leduc:LeducPoker",
}
