// Spends a tenth of a second on a fiber of Boost.Context.
#include <boost/context/fiber.hpp>
#include <ctime>

__attribute__((noinline)) void on_fiber()
{
    while (std::clock() < CLOCKS_PER_SEC / 10)
        for (volatile int i = 0; i < 100000; i = i + 1)
            ;
}

int main()
{
    boost::context::fiber([](boost::context::fiber &&home) {
        on_fiber();
        return std::move(home);
    }).resume();
}
